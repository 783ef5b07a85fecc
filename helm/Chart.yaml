apiVersion: v2
name: bloomsmith
description: A replicated Bloom filter service over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` lifecycle hook, since the image has no shell.
kubeVersion: ">=1.30.0-0"
keywords: [bloom-filter, deduplication, grpc]

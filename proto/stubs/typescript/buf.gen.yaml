version: v2
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: .
    include_imports: true
    include_wkt: true
    opt:
      - outputServices=grpc-js
      - forceLong=bigint # A number cannot hold every 64-bit key.
      - importSuffix=.js
      - outputJsonMethods=false

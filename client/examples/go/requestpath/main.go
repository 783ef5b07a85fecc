// Requestpath is an HTTP service that refuses the tokens in the filter "revoked".
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"example.com/bloomsmith"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	deadline := flag.Duration("deadline", 2*time.Second, "how long a check may take, with a failover")
	flag.Parse()

	client, err := bloomsmith.Connect(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	revoked := client.Filter("revoked")

	http.HandleFunc("GET /check/{token}", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), *deadline)
		defer cancel()
		isRevoked, err := revoked.Contains(ctx, r.PathValue("token"))
		switch {
		case err != nil:
			// With no answer the token may be revoked, so the request is turned away.
			log.Print(err)
			http.Error(w, "try again", http.StatusServiceUnavailable)
		case isRevoked:
			http.Error(w, "revoked", http.StatusForbidden)
		default:
			fmt.Fprintln(w, "ok")
		}
	})

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}

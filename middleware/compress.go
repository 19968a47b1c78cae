package middleware

import (
	"net/http"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
)

var compressing = func() func(http.Handler) http.HandlerFunc {
	wrap, err := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.PreferZstd(false), gzhttp.SetContentType(false))
	if err != nil {
		panic(err) // the options are constant
	}
	return wrap
}()

// compressors bounds how many replies are compressed at once, since each takes a megabyte or more for as long as its reader does.
var compressors = make(chan struct{}, 16)

// Compressed compresses the reply that write makes, if the caller asks for that and a compressor is free.
func (x *Exchange) Compressed(write func() error) (err error) {
	if len(x.request.Header["Accept-Encoding"]) == 0 {
		return write()
	}
	select {
	case compressors <- struct{}{}:
		defer func() { <-compressors }()
	default:
		return write()
	}
	plain := x.ResponseWriter
	defer func() { x.ResponseWriter = plain }()
	compressing(http.HandlerFunc(func(compressed http.ResponseWriter, _ *http.Request) {
		x.ResponseWriter = compressed
		err = write()
	})).ServeHTTP(plain, x.request)
	return err
}

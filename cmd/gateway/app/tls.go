package app

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
	"time"
)

// clientTLS trusts the certificates in a file, or the system's if there is none.
func clientTLS(flag, caFile, serverName string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: serverName}
	if caFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", flag, caFile)
	}
	return config, nil
}

// serverTLS serves a certificate, and a renewed one as soon as its files are whole.
func serverTLS(certFile, keyFile string) (*tls.Config, error) {
	var mu sync.Mutex
	var current *tls.Certificate
	var loaded time.Time
	load := func() (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		info, err := os.Stat(certFile)
		if err == nil && !info.ModTime().Equal(loaded) {
			var renewed tls.Certificate
			if renewed, err = tls.LoadX509KeyPair(certFile, keyFile); err == nil {
				current, loaded = &renewed, info.ModTime()
			}
		}
		if current == nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		return current, nil
	}
	_, err := load()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return load() }}, err
}

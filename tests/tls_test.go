package tests

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/sandbox"
)

// selfSigned writes a certificate for a name, and its key.
func selfSigned(t *testing.T, name string) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}

func checkBackendTLS(t *testing.T, address, certFile string) {
	t.Helper()
	w := worldOf(startGateway(t, "--backend", address, "--backend-ca", certFile, "--backend-server-name", "iggy.example").caller, address)
	topic := w.topic(1)
	w.send(topic, 0, "secret")
	w.post(w.group(topic)+"/receive", "").holds("secret")
	startGateway(t, "--backend", address, "--backend-ca", certFile, "--backend-server-name", "other.example").get("/readyz").problem(503, "backend_unavailable", "TLS handshake", "other.example")
	startGateway(t, "--backend", address, "--backend-server-name", "iggy.example").get("/readyz").problem(503, "backend_unavailable", "--backend-ca")
	require.Contains(t, startGateway(t, "--backend", address).get("/readyz").is(503).text("detail"), "--backend-tls")
}

func TestTLSTowardsIggy(t *testing.T) {
	t.Parallel()
	certFile, keyFile := selfSigned(t, "iggy.example")
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	require.NoError(t, err)
	for _, model := range dialects {
		checkBackendTLS(t, startSandbox(t, sandbox.Config{Model: model, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}).Addresses()[0], certFile)
	}
}

func TestTLSTowardsCallersAndPeers(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		certFile, keyFile := selfSigned(t, "gateway.example")
		cert, err := os.ReadFile(certFile)
		require.NoError(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(cert)
		var secure []caller
		for _, r := range w.peers(2, "--tls-cert", certFile, "--tls-key", keyFile, "--peer-ca", certFile, "--peer-server-name", "gateway.example") {
			r.url = strings.Replace(r.url, "http:", "https:", 1)
			r.client.Transport = &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "gateway.example"}}
			secure = append(secure, r.caller)
		}
		topic := w.topic(1)
		group := w.group(topic)
		stream := secure[0].events(topic + "/events")
		response, err := secure[1].open(http.MethodPost, topic+"/messages/lines", strings.NewReader("over h2"))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, "HTTP/2.0 201 Created", response.Proto+" "+response.Status)
		require.Equal(t, "over h2", stream.expect("").text("payload_text"))
		delivery := secure[0].post(group+"/receive", "").holds("over h2")
		secure[1].post(group+"/receive", "").has("reason", `"all_leased"`)
		secure[1].settle(group+"/ack", delivery, "").is(200)
	})
}

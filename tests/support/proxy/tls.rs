//! A private certificate authority, and the tunnel through which `HTTPS_PROXY` reaches a server.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use super::{Seen, State};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new(["127.0.0.1", "0.0.0.0", "registry.test"].map(String::from))
                .unwrap()
                .signed_by(&key, &self.0)
                .unwrap(),
            key,
        )
    }

    /// A certificate and its key.
    pub fn client_pems(&self) -> (String, String) {
        let (certificate, key) = self.issue();
        (certificate.pem(), key.serialize_pem())
    }

    /// For `127.0.0.1`, `0.0.0.0` and `registry.test`, offering HTTP/2.
    pub fn server(&self, demands_client_certificate: bool) -> Arc<ServerConfig> {
        let ((certificate, key), mut roots) = (self.issue(), RootCertStore::empty());
        roots.add(self.0.der().clone()).unwrap();
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let verifier = if demands_client_certificate {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        config.into()
    }
}

/// Answers a CONNECT, if that is what comes first, by being the server at the far end too.
pub(super) async fn accept_tunnel(connection: &mut tokio::net::TcpStream, state: &State) -> std::io::Result<()> {
    let mut head = vec![0];
    if connection.peek(&mut head).await? == 0 || head != b"C" {
        return Ok(());
    }
    head.clear();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(connection.read_u8().await?);
    }
    let target = String::from_utf8_lossy(&head).split(' ').nth(1).unwrap_or_default().into();
    state.log.lock().push(Seen {
        method: "CONNECT".into(),
        target,
        headers: hyper::HeaderMap::new(),
        is_http2: false,
        at: std::time::Instant::now(),
        others_waiting: 0,
    });
    connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
}

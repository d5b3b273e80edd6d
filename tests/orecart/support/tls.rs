//! Certificates for servers on loopback.

use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, PublicKeyData};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};
use sha2::{Digest, Sha256};

/// A server's certificate for `localhost`, and the PEM of the authority that signed it.
pub struct Identity {
    config: Arc<ServerConfig>,
    pub fingerprint: String,
    pub authority: tempfile::NamedTempFile,
}

impl Identity {
    pub fn new(is_self_signed: bool) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["localhost".into()]).unwrap();
        let own = if is_self_signed {
            params.self_signed(&key)
        } else {
            params.signed_by(&key, &authority)
        }
        .unwrap();

        let file = tempfile::NamedTempFile::new().unwrap();
        let pem = if is_self_signed { own.pem() } else { authority.pem() };
        std::fs::write(&file, pem.replace('\n', "\r\n")).unwrap();
        Self {
            config: super::tls_server(&own, &key),
            fingerprint: hex::encode(Sha256::digest(own.der())),
            authority: file,
        }
    }

    /// A certificate of X.509 version 1, which rcgen cannot make. Its signature is of no account.
    pub fn of_version_1(tls_version: &'static SupportedProtocolVersion, has_key: bool) -> Self {
        let key = KeyPair::generate().unwrap();
        let sequence = |fields: &[&[u8]]| {
            let content = fields.concat();
            let length = u8::try_from(content.len()).unwrap();
            [if length < 0x80 { vec![0x30, length] } else { vec![0x30, 0x81, length] }, content]
                .concat()
        };
        let ecdsa_with_sha256 = sequence(&[&hex::decode("06082a8648ce3d040302").unwrap()]);
        let no_name = sequence(&[]);
        let validity = sequence(&[b"\x17\x0d170101000000Z", b"\x17\x0d180101000000Z"]);
        let serial = [2, 1, 1];
        let signed = sequence(&[
            &serial,
            &ecdsa_with_sha256,
            &no_name,
            &validity,
            &no_name,
            &key.subject_public_key_info(),
        ]);
        let certificate = sequence(&[&signed, &ecdsa_with_sha256, &[3, 2, 0, 0]]);

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = if has_key { key } else { KeyPair::generate().unwrap() };
        let key = provider.key_provider.load_private_key(key.serialize_der().try_into().unwrap());
        let resolver = SingleCertAndKey::from(CertifiedKey::new(
            vec![certificate.clone().into()],
            key.unwrap(),
        ));
        let config =
            ServerConfig::builder_with_provider(provider).with_protocol_versions(&[tls_version]);
        Self {
            config: config
                .unwrap()
                .with_no_client_auth()
                .with_cert_resolver(Arc::new(resolver))
                .into(),
            fingerprint: hex::encode(Sha256::digest(certificate)),
            authority: tempfile::NamedTempFile::new().unwrap(),
        }
    }

    pub fn accept(&self, socket: TcpStream) -> StreamOwned<ServerConnection, TcpStream> {
        StreamOwned::new(ServerConnection::new(self.config.clone()).unwrap(), socket)
    }
}

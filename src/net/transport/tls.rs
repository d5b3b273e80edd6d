//! Decides which TLS certificates to trust. There is no way to turn the check off.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use sha2::{Digest, Sha256};

use crate::keys::TextFile;

/// The SHA-256 of a whole certificate.
pub type Fingerprint = [u8; 32];

/// With nothing in it, the system's authorities are trusted. Otherwise only these are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trust {
    pub fingerprints: Vec<Fingerprint>,
    /// Each is trusted as a server's own certificate, and as an authority.
    pub certificates: Vec<CertificateDer<'static>>,
    /// The system's authorities still count, and the certificates only as servers' own.
    pub adds_to_system: bool,
}

impl Trust {
    pub fn is_empty(&self) -> bool {
        self.fingerprints.is_empty() && self.certificates.is_empty()
    }

    pub fn add_file(&mut self, file: &TextFile) -> Result<()> {
        let read = || {
            let text = file.text()?;
            let certificates =
                CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>()?;
            ensure!(!certificates.is_empty(), "there is no BEGIN CERTIFICATE line");
            Ok(certificates)
        };
        let context = || format!("could not read a PEM certificate from {}", file.path().display());
        self.certificates.extend(read().with_context(context)?);
        Ok(())
    }

    pub fn client_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            trust: self.clone(),
            provider: provider.clone(),
            authorities: OnceLock::new(),
        };
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

/// Why a connection failed, without the wrappers that rustls and its callers add.
pub fn plain_words(error: &(dyn std::error::Error + 'static)) -> String {
    if let Some(inner) = error.downcast_ref().and_then(std::io::Error::get_ref) {
        return plain_words(inner);
    }
    match error.downcast_ref() {
        Some(Error::General(words)) => words.clone(),
        Some(Error::InvalidCertificate(CertificateError::BadSignature)) => {
            "the server's signature is wrong, or its key is too weak to count (RSA under 2,048 bits)".into()
        }
        Some(Error::InvalidMessage(_)) => {
            "the server does not answer in TLS; try stratum+tcp:// or http://".into()
        }
        _ => error.to_string(),
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    provider: Arc<CryptoProvider>,
    /// Loaded on first use: the system's store takes a while to read.
    authorities: OnceLock<Result<Arc<dyn ServerCertVerifier>, String>>,
}

impl Verifier {
    fn load_authorities(&self) -> Result<Arc<dyn ServerCertVerifier>> {
        let provider = self.provider.clone();
        if self.trust.is_empty() || self.trust.adds_to_system {
            return Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trust.certificates.iter().cloned());
        ensure!(!roots.is_empty(), "it is not the pinned one");
        Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?)
    }
}

/// A certificate's key. webpki reads X.509 version 1, which some pools have, only as a trust anchor.
fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    const SEQUENCE: u8 = 0x30;
    let anchor = webpki::anchor_from_trusted_cert(certificate);
    let fields = anchor.map_err(|_| CertificateError::BadEncoding)?.subject_public_key_info;
    // An anchor leaves out the DER header around them.
    let header = match u16::try_from(fields.len()).map(u16::to_be_bytes) {
        Ok([0, length @ ..0x80]) => vec![SEQUENCE, length],
        Ok([0, length]) => vec![SEQUENCE, 0x81, length],
        Ok([high, low]) => vec![SEQUENCE, 0x82, high, low],
        Err(_) => return Err(CertificateError::BadEncoding.into()),
    };
    Ok([&header[..], &fields].concat().into())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let fingerprint: Fingerprint = Sha256::digest(certificate).into();
        if self.trust.fingerprints.contains(&fingerprint)
            || self.trust.certificates.contains(certificate)
        {
            return Ok(ServerCertVerified::assertion());
        }
        let authorities =
            self.authorities.get_or_init(|| self.load_authorities().map_err(|e| e.to_string()));
        let verdict = authorities.clone().and_then(|authorities| {
            let verdict = authorities.verify_server_cert(
                certificate,
                intermediates,
                name,
                ocsp_response,
                now,
            );
            verdict.map_err(|error| error.to_string())
        });
        verdict.map_err(|cause| {
            let fingerprint = hex::encode(fingerprint);
            Error::General(format!(
                "the server's certificate is not trusted; if you know that it is the right one, \
                 add --tls-fingerprint {fingerprint}, or name its file with --tls-cert ({cause})"
            ))
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key)
            .map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme names no curve, so it stands for several algorithms.
        let mapping = self.provider.signature_verification_algorithms.mapping;
        let is_signed = mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| {
                key.verify_signature(algorithm, message, signature.signature()).is_ok()
            });
        is_signed
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &public_key(certificate)?,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

//! The certificate authorities that a user trusts.

use std::env::split_paths;
use std::path::{Path, PathBuf};

use reqwest::{Certificate, ClientBuilder};
use rustls::RootCertStore;
use rustls_native_certs::load_certs_from_paths;

/// Where the user's CA certificates are. With neither named, the system's are used.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Roots {
    file: Option<String>,
    folders: Option<String>,
}

impl Roots {
    pub fn named_by(variable: impl Fn(&str) -> Option<String>) -> Roots {
        Roots { file: variable("SSL_CERT_FILE"), folders: variable("SSL_CERT_DIR") }
    }

    /// Makes a client trust these and no others. It blocks.
    pub fn trust(&self, builder: ClientBuilder) -> Result<ClientBuilder, &'static str> {
        Ok(match self {
            // A Mac's own verifier reads the keychain, and no variables.
            Roots { file: None, folders: None } if cfg!(target_os = "macos") => builder,
            _ => builder.tls_certs_only(self.load()?),
        })
    }

    fn load(&self) -> Result<Vec<Certificate>, &'static str> {
        let (folders, none): (Vec<PathBuf>, _) = match (&self.file, &self.folders) {
            (None, None) => (
                openssl_probe::candidate_cert_dirs().map(Path::to_owned).collect(),
                "this machine has no CA certificates: install them, or set SSL_CERT_FILE to a file that has them",
            ),
            (_, folders) => (
                folders.iter().flat_map(split_paths).collect(),
                "no CA certificate could be read from SSL_CERT_FILE or SSL_CERT_DIR",
            ),
        };
        let mut found = load_certs_from_paths(self.file.as_deref().map(Path::new), None).certs;
        for folder in &folders {
            found.extend(load_certs_from_paths(None, Some(folder)).certs);
        }
        // Bundles hold the odd certificate that rustls cannot read, and one would fail the whole client.
        found.retain(|der| RootCertStore::empty().add(der.clone()).is_ok());
        let usable: Vec<_> = found.iter().flat_map(|der| Certificate::from_der(der)).collect();
        if usable.is_empty() { Err(none) } else { Ok(usable) }
    }
}

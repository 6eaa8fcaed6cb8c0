//! The allow-list of the user's variables.

use std::collections::BTreeMap;
use std::env::split_paths;
use std::ffi::OsString;
use std::path::Path;

use super::readable::Readable;
use super::secrets::{is_secret_name, without_credentials};
use super::user::User;

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// Passed on. A name that ends in `*` is a prefix.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "CI", "COLORTERM", "LANG", "LANGUAGE", "LC_*", "LOGNAME", "NO_COLOR", "SHELL",
    "SOURCE_DATE_EPOCH", "TERM", "TRACEPARENT", "TRACESTATE", "TZ", "USER", "WITHY_*",
    // C and the system's package managers.
    "AR", "CC", "CFLAGS", "CPPFLAGS", "CXX", "CXXFLAGS", "HOMEBREW_PREFIX",
    "LDFLAGS", "MACOSX_DEPLOYMENT_TARGET", "NIX_BINTOOLS*", "NIX_CC*", "NIX_CFLAGS_COMPILE",
    "NIX_LDFLAGS", "SDKROOT",
    // Rust.
    "CARGO_BUILD_JOBS", "CARGO_BUILD_TARGET", "CARGO_INCREMENTAL", "CARGO_NET_*", "CARGO_PROFILE_*",
    "CARGO_REGISTRY_DEFAULT", "CARGO_TERM_*", "RUSTDOCFLAGS", "RUSTFLAGS", "RUSTUP_AUTO_INSTALL",
    "RUSTUP_TOOLCHAIN", "RUST_BACKTRACE",
    // Python.
    "CONDA_DEFAULT_ENV", "PIP_DEFAULT_TIMEOUT", "PIP_DISABLE_PIP_VERSION_CHECK", "PIP_NO_INDEX",
    "PIP_TRUSTED_HOST", "PYENV_VERSION", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED",
    "PYTHONUTF8", "UV_NATIVE_TLS", "UV_OFFLINE", "UV_PYTHON",
    // The rest.
    "CGO_ENABLED", "GOFLAGS", "GONOPROXY", "GONOSUMDB", "GOPRIVATE", "GOSUMDB", "GOTOOLCHAIN",
    "NODENV_VERSION", "NODE_ENV", "RBENV_VERSION",
];
/// Passed on, and the files and folders that they list are granted.
#[rustfmt::skip]
const PLACES: &[&str] = &[
    "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
    "npm_config_cafile",
    "ASDF_DIR", "CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH",
    "DEVELOPER_DIR", "LOCALE_ARCHIVE", "PKG_CONFIG_PATH", "TZDIR",
];
/// They say where packages come from: addresses, or folders, which are granted.
#[rustfmt::skip]
const MIRRORS: &[&str] = &[
    "COREPACK_NPM_REGISTRY", "GOPROXY", "NPM_CONFIG_REGISTRY", "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS",
    "UV_INDEX", "UV_INDEX_URL", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY", "npm_config_registry",
];

/// The user's variables that a job gets by default. None holds a password or points to a closed path.
pub(super) fn allowed(user: &User<'_>, readable: &mut Readable) -> Variables {
    let mut env = Variables::new();
    for (name, value) in user.env {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        let is_listed = is_in(PLAIN, name) || is_in(PLACES, name) || is_mirror(name);
        if !is_listed || is_secret_name(name) {
            continue;
        }
        let value = without_credentials(value);
        let is_closed = |path: &Path| path.is_absolute() && readable.is_closed(path);
        let open: Vec<_> = value.split(':').filter(|it| !is_closed(Path::new(it))).collect();
        if open.is_empty() {
            continue;
        }
        let value = open.join(":");
        if is_in(PLACES, name) {
            split_paths(&value).for_each(|path| _ = readable.grant(&path));
            // Xcode's tools load frameworks from beside their own folder.
            if name == "DEVELOPER_DIR"
                && let Some((xcode, _)) = value.split_once("/Contents/Developer")
            {
                readable.grant(Path::new(xcode));
            }
        } else if is_mirror(name) {
            grant_named(&value, readable);
        }
        env.insert(name.into(), value.into());
    }
    env
}

pub fn is_mirror(name: &str) -> bool {
    MIRRORS.contains(&name) || (name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX"))
}

/// Grants the paths and `file://` addresses in a setting's value.
pub(super) fn grant_named(value: &str, readable: &mut Readable) {
    for word in value.split([' ', '\t', ',', '|']).chain([value]) {
        readable.grant(Path::new(word.strip_prefix("file://").unwrap_or(word)));
    }
}

fn is_in(list: &[&str], name: &str) -> bool {
    list.iter().any(|it| it.strip_suffix('*').map_or(*it == name, |start| name.starts_with(start)))
}

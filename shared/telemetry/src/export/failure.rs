//! Why spans did not arrive.

use std::error::Error;
use std::iter;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::StatusCode;
use tonic::Code;

const CAUSE_CHARS: usize = 200;

/// No variant quotes the collector's reply, which may repeat a header, or the URL, which may hold a key.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ExportError {
    #[error("the exporter could not start ({0})")]
    Setup(String),
    #[error("cannot use the certificate file {} ({cause})", path.display())]
    Certificate { path: PathBuf, cause: String },
    #[error("the connection failed ({0})")]
    Connection(String),
    #[error("it did not answer in time")]
    Silent,
    #[error("it answered HTTP {status}")]
    Http { status: StatusCode, retry_after: Option<Duration> },
    #[error("it answered with gRPC status {0:?}")]
    Grpc(Code),
    #[error("it rejected them")]
    Rejected,
    #[error("it fell behind and the queue filled")]
    QueueFull,
}

impl ExportError {
    pub fn setup(error: &(dyn Error + 'static)) -> ExportError {
        ExportError::Setup(root_cause(error))
    }

    pub fn connection(error: &(dyn Error + 'static)) -> ExportError {
        ExportError::Connection(root_cause(error))
    }

    /// Whether the same request may succeed in a moment.
    pub fn may_pass(&self) -> bool {
        match self {
            ExportError::Connection(_) => true,
            ExportError::Http { status, .. } => matches!(status.as_u16(), 429 | 502..=504),
            ExportError::Grpc(code) => {
                matches!(code, Code::Unavailable | Code::ResourceExhausted | Code::Aborted)
            }
            _ => false,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            ExportError::Http { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

/// The innermost error says what went wrong. The outer ones only say where.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    root.to_string().chars().filter(|c| !c.is_control()).take(CAUSE_CHARS).collect()
}

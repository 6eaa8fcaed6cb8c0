//! Why a call to the coordinator failed.

use std::error::Error as _;
use std::time::Duration;

use tonic::{Code, Status};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    NotFound(String),
    /// The coordinator refused the call, with this reason.
    #[error("{0}")]
    Refused(String),
    /// The token does not allow it.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("the coordinator failed: {0}")]
    Failed(String),
    #[error("the connection to the coordinator was lost")]
    Lost,
    #[error("the coordinator did not answer within {} s", limit.as_secs())]
    Silent { limit: Duration },
    #[error("the coordinator sent {what} that this withy cannot read")]
    Unreadable { what: &'static str },
    #[error("the coordinator's answer is larger than {} MiB", limit >> 20)]
    TooLarge { limit: usize },
}

impl ClientError {
    /// Whether the error is transient: the coordinator may be back soon.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Lost | Self::Silent { .. } | Self::Unavailable(_))
    }
}

impl From<Status> for ClientError {
    fn from(status: Status) -> Self {
        let message = status.message().to_owned();
        match status.code() {
            // Only a status that the transport made has a source.
            _ if status.source().is_some() => Self::Lost,
            Code::NotFound => Self::NotFound(message),
            Code::PermissionDenied | Code::Unauthenticated => Self::Forbidden(message),
            Code::Unavailable => Self::Unavailable(message),
            Code::Internal | Code::Unknown | Code::DataLoss => Self::Failed(message),
            _ => Self::Refused(message),
        }
    }
}

//! What every conversion from proto needs.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// A message that breaks the contract.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl From<Invalid> for tonic::Status {
    fn from(error: Invalid) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

pub fn required<T>(field: Option<T>, name: &str) -> Result<T, Invalid> {
    field.ok_or_else(|| Invalid(format!("`{name}` is missing")))
}

pub fn parse<T: FromStr<Err: ToString>>(text: &str) -> Result<T, Invalid> {
    text.parse().map_err(Invalid::new)
}

pub fn parse_all<T: FromStr<Err: ToString>>(texts: &[String]) -> Result<Vec<T>, Invalid> {
    texts.iter().map(|text| parse(text)).collect()
}

pub fn write_path(path: impl AsRef<Path>) -> Vec<u8> {
    path.as_ref().as_os_str().as_bytes().to_vec()
}

pub fn read_path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// Declares an enum with each variant's word, and pairs it with the proto enum of the same name.
#[macro_export]
macro_rules! wire_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$own:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$own])* $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::message::Invalid;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(Self::Err::new(concat!("that is not a valid ", stringify!($name)))),
                }
            }
        }

        impl From<$name> for i32 {
            fn from(value: $name) -> i32 {
                match value {
                    $($name::$variant => withy_proto::v1::$name::$variant.into(),)+
                }
            }
        }

        impl TryFrom<i32> for $name {
            type Error = $crate::message::Invalid;

            fn try_from(number: i32) -> Result<Self, Self::Error> {
                let known = [$(Self::$variant),+].into_iter().find(|it| i32::from(*it) == number);
                known.ok_or_else(|| Self::Error::new(format!("{number} is no {}", stringify!($name))))
            }
        }
    };
}

//! The one conversion of each type to and from proto. It only decodes, and validates nothing.

mod plan;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::PlanError;
use crate::limits::milliseconds;

/// A value that proto carries as an `M`.
trait Wire<M>: Sized {
    fn encode(&self) -> M;
    fn decode(message: M) -> Result<Self, PlanError>;
}

/// Implements [`Wire`] from its two directions.
macro_rules! wire {
    ($own:ty => $wire:ty, |$value:ident| $encode:expr, |$message:ident| $decode:expr $(,)?) => {
        impl $crate::wire::Wire<$wire> for $own {
            fn encode(&self) -> $wire {
                let $value = self;
                $encode
            }

            fn decode($message: $wire) -> Result<Self, $crate::PlanError> {
                $decode
            }
        }
    };
}

/// Converts a struct to and from a message, field by field. A field of the struct that is not listed does not compile.
///
/// `field as name` has another name in proto. `field or value` is a nested message, with what its absence means.
/// `flat` is a nested struct whose fields the message has itself, and `local` is a field that is never sent.
macro_rules! message {
    (
        $own:ident => $wire:ty { $($field:ident $(as $name:ident)? $(or $absent:expr)?),* $(,)? }
        $(flat $group:ident: $type:ident { $($part:ident as $flat:ident),* })?
        $(local $local:ident)?
    ) => {
        impl From<&$own> for $wire {
            fn from(own: &$own) -> Self {
                let mut message = Self::default();
                $(message!(@field message $($name)? $field) = message!(@encode own.$field $(, $absent)?);)*
                $($(message.$flat = message!(@encode own.$group.$part);)*)?
                message
            }
        }

        impl TryFrom<$wire> for $own {
            type Error = $crate::PlanError;

            fn try_from(message: $wire) -> Result<Self, Self::Error> {
                Ok(Self {
                    $($field: message!(@decode message!(@field message $($name)? $field) $(, $absent)?),)*
                    $($group: $type { $($part: message!(@decode message.$flat),)* },)?
                    $($local: Default::default(),)?
                })
            }
        }

        wire!($own => $wire, |own| own.into(), |message| message.try_into());
    };
    (@field $message:ident $name:ident $($own_name:ident)?) => { $message.$name };
    (@encode $value:expr) => { $crate::wire::Wire::encode(&$value) };
    (@encode $value:expr, $absent:expr) => { Some(message!(@encode $value)) };
    (@decode $value:expr) => { $crate::wire::Wire::decode($value)? };
    (@decode $value:expr, $absent:expr) => {
        match $value {
            Some(nested) => message!(@decode nested),
            None => $absent,
        }
    };
}
use {message, wire};

wire!(bool => bool, |own| *own, |message| Ok(message));
wire!(u32 => u32, |own| *own, |message| Ok(message));
wire!(u64 => u64, |own| *own, |message| Ok(message));
wire!(f64 => f64, |own| *own, |message| Ok(message));
wire!(usize => u32, |own| u32::try_from(*own).unwrap_or(u32::MAX), |number| Ok(number as usize));
wire!(String => String, |own| own.clone(), |text| Ok(text));
wire!(PathBuf => String, |own| own.display().to_string(), |text| Ok(text.into()));
wire!(Duration => u64, |own| milliseconds(*own), |number| Ok(Duration::from_millis(number)));

impl<T: Wire<M>, M> Wire<Option<M>> for Option<T> {
    fn encode(&self) -> Option<M> {
        self.as_ref().map(T::encode)
    }

    fn decode(message: Option<M>) -> Result<Self, PlanError> {
        message.map(T::decode).transpose()
    }
}

impl<T: Wire<M>, M> Wire<Vec<M>> for Vec<T> {
    fn encode(&self) -> Vec<M> {
        self.iter().map(T::encode).collect()
    }

    fn decode(messages: Vec<M>) -> Result<Self, PlanError> {
        messages.into_iter().map(T::decode).collect()
    }
}

impl<T: Wire<M>, M> Wire<BTreeMap<String, M>> for BTreeMap<String, T> {
    fn encode(&self) -> BTreeMap<String, M> {
        self.iter().map(|(name, value)| (name.clone(), value.encode())).collect()
    }

    fn decode(messages: BTreeMap<String, M>) -> Result<Self, PlanError> {
        messages.into_iter().map(|(name, message)| Ok((name, T::decode(message)?))).collect()
    }
}

//! A clone on this machine: from a goal to a run's spec, and from a result to a branch.
//!
//! A run starts in three steps: make a [`launch::Request`], prepare a [`launch::Spec`] from it, and start that.
//! [`delivery`] brings the result back. Only [`apply`] and [`init`] change the checkout, and only [`push`] a remote;
//! all else adds objects and refs.
//!
//! It knows no terminal: it returns an [`Error`], and puts questions and warnings to a [`User`]. How a coordinator is
//! reached is its caller's business.

pub mod apply;
pub mod change;
pub mod delivery;
pub mod demo;
mod detect;
mod error;
pub mod gc;
mod hook_files;
pub mod init;
mod inputs;
pub mod launch;
pub mod models;
pub mod outside;
pub mod paths;
pub mod push;
pub mod refs;
mod repository;
pub mod sandbox;
pub mod series;
mod trust;
mod user;
mod warning;

pub use error::{Error, Refusal};
pub use inputs::LocalInputs;
pub use repository::Repository;
pub use trust::{Consent, Trust};
pub use user::{Notice, Offer, Question, User};
pub use warning::{Obstacle, Warning};

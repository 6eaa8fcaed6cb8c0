//! A team's server, with real processes that share no folder and reach each other by TCP.
#![cfg(target_os = "linux")]

mod access;
mod ceiling;
mod history;
mod operations;
mod pool;

//! A team's server, with real processes that share no folder and reach each other by TCP.
#![cfg(target_os = "linux")]

mod access;
mod apart;
mod ceiling;
mod history;
mod operations;
mod people;
mod pool;
mod upkeep;

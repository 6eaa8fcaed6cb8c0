//! The one-time links and the cookies that have been given out.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use withy_client::Client;

const LINK_LIFE: Duration = Duration::from_mins(10);
/// How many secrets one token may have. Past that, its oldest is dropped.
const MAX_SECRETS: usize = 100;

#[derive(Default)]
pub struct Sessions {
    pub links: Secrets,
    pub cookies: Secrets,
}

/// Maps each secret to its client and its expiry.
#[derive(Default)]
pub struct Secrets(Mutex<HashMap<String, (Client, Instant)>>);

impl Sessions {
    pub fn invite(&self, client: Client) -> String {
        self.links.add(client, LINK_LIFE)
    }
}

impl Secrets {
    pub fn add(&self, client: Client, life: Duration) -> String {
        let secret = new_secret();
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let own = all.values().filter(|(other, _)| token_name(other) == token_name(&client));
        let ends = Vec::from_iter(own.map(|(_, end)| *end));
        let oldest = ends.iter().min().filter(|_| ends.len() >= MAX_SECRETS);
        all.retain(|_, (_, end)| *end > now && Some(&*end) != oldest);
        all.insert(secret.clone(), (client, now + life));
        secret
    }

    pub fn get(&self, secret: &str) -> Option<Client> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(secret).filter(|(_, end)| *end > Instant::now()).map(|(client, _)| client.clone())
    }

    pub fn take(&self, secret: &str) -> Option<Client> {
        let taken = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(secret);
        taken.filter(|(_, end)| *end > Instant::now()).map(|(client, _)| client)
    }
}

pub fn token_name(client: &Client) -> Option<&str> {
    client.terms.as_ref().map(|terms| terms.token.as_str())
}

pub fn new_secret() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    hex::encode(bytes)
}

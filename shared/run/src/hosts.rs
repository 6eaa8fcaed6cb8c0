//! The entries of `sandbox.hosts`, and the hosts that they match.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use crate::error::{PlanError, quote};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;
const FORMS: &str = "write a name (`example.com`), its subdomains (`*.example.com`), any name (`*`), \
                     an address or a block (`10.0.0.0/8`), each with an optional `:PORT`";

/// A host in the one spelling that patterns are compared with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    /// A DNS name in lower case, without a trailing dot.
    Name(String),
    /// An address. One that is IPv4-mapped is held as IPv4.
    Address(IpAddr),
}

/// One entry of `sandbox.hosts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    AnyName,
    Name(String),
    SubdomainsOf(String),
    Block(IpNet),
}

impl Host {
    /// Reads a name or an address without a port. An IPv6 address may be in brackets.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_suffix('.').unwrap_or(text);
        if let Ok(address) = unbracketed(text).parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=MAX_LABEL_BYTES).contains(&label.len())
                && label.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        };
        // Resolvers take `127.1` and `0x7f000001` for addresses, so those must not pass as names.
        let is_number = |label: &str| match label.strip_prefix("0x") {
            Some(digits) => digits.chars().all(|c| c.is_ascii_hexdigit()),
            None => label.chars().all(|c| c.is_ascii_digit()),
        };
        let is_name = name.len() <= MAX_NAME_BYTES
            && name.split('.').all(is_label)
            && !name.rsplit('.').next().is_some_and(is_number);
        is_name.then_some(Self::Name(name))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl HostPattern {
    /// Whether this entry covers `host` at `port`. Names match only names, and blocks only addresses.
    pub fn matches(&self, host: &Host, port: u16) -> bool {
        let covers = match (&self.hosts, host) {
            (Hosts::AnyName, Host::Name(_)) => true,
            (Hosts::Name(own), Host::Name(name)) => own == name,
            (Hosts::SubdomainsOf(parent), Host::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (Hosts::Block(block), Host::Address(address)) => block.contains(address),
            _ => false,
        };
        covers && self.port.is_none_or(|own| own == port)
    }

    /// Whether this is `*`, which lists no host in particular.
    pub fn is_any_name(&self) -> bool {
        self.hosts == Hosts::AnyName
    }

    fn parse(entry: &str) -> Result<Self, &'static str> {
        if entry.is_empty() {
            return Err("is empty");
        }
        if let Some(block) = block(entry) {
            return Ok(Self { hosts: Hosts::Block(block), port: None });
        }
        let Some((hosts, port)) = entry.rsplit_once(':') else {
            return Ok(Self { hosts: Hosts::parse(entry)?, port: None });
        };
        let hosts = Hosts::parse(hosts)?;
        let port = port.parse().ok().filter(|port| *port != 0);
        Ok(Self { hosts, port: Some(port.ok_or("has a port that is not from 1 to 65535")?) })
    }
}

impl FromStr for HostPattern {
    type Err = PlanError;

    fn from_str(entry: &str) -> Result<Self, PlanError> {
        let entry = entry.trim();
        Self::parse(entry).map_err(|fault| {
            let meant = meant(entry).filter(|(_, meant)| Self::parse(meant).is_ok());
            let (fault, remedy) = match meant {
                Some((fault, meant)) => (fault, format!("write {}", quote(&meant))),
                None => (fault, FORMS.to_owned()),
            };
            // A pasted URL may hold a password.
            let shown = match entry.rsplit_once('@') {
                Some((_, rest)) => format!("...@{rest}"),
                None => entry.to_owned(),
            };
            PlanError::new(format!("the host {} {fault}", quote(&shown)), remedy)
        })
    }
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text == "*" {
            return Ok(Self::AnyName);
        }
        if let Some(block) = block(text) {
            return Ok(Self::Block(block));
        }
        let parent = text.strip_prefix("*.");
        let rest = parent.unwrap_or(text);
        match Host::parse(rest) {
            Some(Host::Name(name)) if parent.is_some() => Ok(Self::SubdomainsOf(name)),
            Some(Host::Name(name)) => Ok(Self::Name(name)),
            _ if rest.contains('*') => Err("has a `*` that is not its whole first label"),
            _ if !rest.is_ascii() => {
                Err("is not ASCII: an international name needs its `xn--` form")
            }
            _ => Err("is not a name, an address or a block"),
        }
    }
}

fn block(text: &str) -> Option<IpNet> {
    if let Some(Host::Address(address)) = Host::parse(text) {
        return Some(address.into());
    }
    unbracketed(text).parse().ok()
}

fn unbracketed(text: &str) -> &str {
    text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text)
}

/// Guesses the common mistake in a refused entry. Returns the mistake and the corrected entry.
fn meant(entry: &str) -> Option<(&'static str, String)> {
    if entry.starts_with('.') {
        return Some(("starts with a dot", format!("*{entry}")));
    }
    let url = entry.split_once("://").map(|(_, rest)| rest);
    let rest = url.unwrap_or(entry);
    let (authority, path) = rest.split_once(['/', '?', '#']).unwrap_or((rest, ""));
    let host = authority.rsplit('@').next()?;
    match url {
        Some(_) => Some(("is a URL", host.to_owned())),
        None if block(host).is_some() && !path.is_empty() => None,
        None => Some(("has more than a host and a port", host.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_matches_its_own_hosts_and_no_others() {
        for (entry, host, port, expected) in [
            ("Example.COM.", "EXAMPLE.com.", 22, true),
            ("example.com", "www.example.com", 443, false),
            ("example.com:443", "example.com", 443, true),
            ("example.com.:443", "example.com", 80, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "notexample.com", 443, false),
            ("*", "example.com", 1, true),
            ("*:443", "example.com", 80, false),
            ("*", "192.0.2.1", 80, false),
            ("10.0.0.1", "[::ffff:10.0.0.1]", 80, true),
            ("10.0.0.0/8:5432", "10.9.8.7", 5432, true),
            ("10.0.0.0/8", "11.0.0.1", 80, false),
            ("::1", "[::1]", 80, true),
            ("[::1]", "[::1]", 80, true),
            ("[::1]:80", "[::1]", 81, false),
            ("fd00::/8:80", "[fd00::5]", 80, true),
            ("[fd00::/8]:80", "[fd00::5]", 80, true),
        ] {
            let pattern: HostPattern = entry.parse().unwrap();
            assert_eq!(
                pattern.matches(&Host::parse(host).unwrap(), port),
                expected,
                "{entry} {host}"
            );
        }
    }

    #[test]
    fn a_refused_entry_says_what_to_write() {
        for (entry, remedy) in [
            ("https://example.com/a?b", "write `example.com`"),
            ("https://me:hunter2@example.com:8443", "write `example.com:8443`"),
            ("example.com/", "write `example.com`"),
            ("10.0.0.1/", "write `10.0.0.1`"),
            (".example.com", "write `*.example.com`"),
            ("10.0.0.0/33", FORMS),
            ("example.com:0", FORMS),
            ("example.com:https", FORMS),
            ("*example.com", FORMS),
            ("*.10.0.0.1", FORMS),
            ("a.com, b.com", FORMS),
            ("bücher.example", FORMS),
            ("", FORMS),
        ] {
            let error = entry.parse::<HostPattern>().unwrap_err();
            assert_eq!(error.remedy(), remedy, "{entry}");
            assert!(!error.cause().contains("hunter2"));
        }
    }

    #[test]
    fn an_address_in_an_odd_spelling_is_not_a_name() {
        for text in ["127.1", "2130706433", "0X7F000001", "0177.0.0.1", "[example.com]", "a..b"] {
            assert_eq!(Host::parse(text), None, "{text}");
        }
    }
}

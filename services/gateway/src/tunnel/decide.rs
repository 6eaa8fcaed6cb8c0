//! Whether a job may reach a host. Nothing here resolves a name or opens a connection.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use withy_run::{Host, HostPattern};

const LOCALHOST: &str = "localhost";

/// The host and port that a job asks to connect to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub host: Host,
    pub port: u16,
}

/// Why a job may not connect to a target, and the setting that would allow it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refused {
    #[error("{0} is not an allowed host; to allow it, add \"{0}\" to `sandbox.hosts`")]
    Unlisted(Target),
    #[error(
        "{name} resolves to {}, which is {kind}; to allow it, add \"{address}\" to `sandbox.hosts` too",
        address.host
    )]
    NotPublic { name: Host, address: Target, kind: &'static str },
}

/// A target that `sandbox.hosts` lists. Only such a target is resolved, since a DNS query can carry data out.
pub(super) struct Listed<'a> {
    patterns: &'a [HostPattern],
    target: &'a Target,
}

impl<'a> Listed<'a> {
    pub fn new(patterns: &'a [HostPattern], target: &'a Target) -> Result<Self, Refused> {
        if !patterns.iter().any(|pattern| pattern.matches(&target.host, target.port)) {
            return Err(Refused::Unlisted(target.clone()));
        }
        Ok(Self { patterns, target })
    }

    pub fn target(&self) -> &'a Target {
        self.target
    }

    /// Passes if every address that the target resolved to is public, or is listed itself.
    pub fn vet(&self, addresses: &[IpAddr]) -> Result<(), Refused> {
        let Target { host, port } = self.target;
        let lists = |host: &Host| {
            self.patterns.iter().any(|entry| !entry.is_any_name() && entry.matches(host, *port))
        };
        for address in addresses.iter().map(IpAddr::to_canonical) {
            let Some(kind) = special_kind(address) else { continue };
            let means_loopback = address.is_loopback() && self.target.is_localhost() && lists(host);
            let address = Target { host: Host::Address(address), port: *port };
            if !means_loopback && !lists(&address.host) {
                return Err(Refused::NotPublic { name: host.clone(), address, kind });
            }
        }
        Ok(())
    }
}

impl Target {
    /// Whether the name is `localhost` or below it, which RFC 6761 keeps for loopback.
    pub fn is_localhost(&self) -> bool {
        matches!(&self.host, Host::Name(name) if name.rsplit('.').next() == Some(LOCALHOST))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The kind of a special address, or `None` for an ordinary public one.
fn special_kind(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => special_v4_kind(address),
        IpAddr::V6(address) => special_v6_kind(address),
    }
}

fn special_v4_kind(address: Ipv4Addr) -> Option<&'static str> {
    Some(match address.octets() {
        [0, ..] => "unspecified",
        [127, ..] => "loopback",
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => "private",
        [100, 64..=127, ..] => "behind a carrier's NAT",
        [169, 254, ..] => "link-local",
        [224..=239, ..] => "multicast",
        [255, 255, 255, 255] => "broadcast",
        [192, 0, 0, _] | [240..=255, ..] => "reserved",
        _ => return None,
    })
}

fn special_v6_kind(address: Ipv6Addr) -> Option<&'static str> {
    Some(match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0] => "unspecified",
        [0, 0, 0, 0, 0, 0, 0, 1] => "loopback",
        // NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            return special_v4_kind(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
        }
        [0xfc00..=0xfdff, ..] => "unique-local",
        [0xfe80..=0xfebf, ..] => "link-local",
        [0xff00..=0xffff, ..] => "multicast",
        [0x2000..=0x3fff, ..] => return None,
        // This covers site-local and IPv4-compatible addresses, and a network's own NAT64 prefix.
        _ => "reserved",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(hosts: &[&str], host: &str, addresses: &[&str]) -> Result<(), Refused> {
        let patterns: Vec<HostPattern> = hosts.iter().map(|entry| entry.parse().unwrap()).collect();
        let addresses: Vec<IpAddr> = addresses.iter().map(|text| text.parse().unwrap()).collect();
        let target = Target { host: Host::parse(host).unwrap(), port: 443 };
        Listed::new(&patterns, &target)?.vet(&addresses)
    }

    #[test]
    fn an_unlisted_host_is_refused_before_it_has_addresses() {
        for hosts in [&[][..], &["example.org"], &["example.com:80"], &["0.0.0.0/0"]] {
            assert_eq!(
                decide(hosts, "example.com", &[]).unwrap_err().to_string(),
                "example.com:443 is not an allowed host; \
                 to allow it, add \"example.com:443\" to `sandbox.hosts`"
            );
        }
    }

    #[test]
    fn a_name_may_resolve_to_public_addresses() {
        let public = "192.0.2.1 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 2001:db8::1 \
                      ::ffff:192.0.2.1 64:ff9b::192.0.2.1 2002:c000:201::1";
        let public: Vec<_> = public.split(' ').collect();
        assert_eq!(decide(&["*.example.com"], "a.example.com", &public), Ok(()));
    }

    #[test]
    fn any_other_address_must_be_listed_itself() {
        let special = "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 127.0.0.2 169.254.1.1 100.64.0.1 \
                       100.127.255.255 0.0.0.0 0.1.2.3 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fc00::1 \
                       fd00::1 fe80::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::127.0.0.1 \
                       64:ff9b:1::1 2002:a9fe:101::1";
        for address in special.split(' ') {
            let found = ["192.0.2.1", address];
            let refused = decide(&["*", "example.com"], "example.com", &found);
            assert!(matches!(refused, Err(Refused::NotPublic { .. })), "{address}");
            assert_eq!(decide(&["example.com", address], "example.com", &found), Ok(()));
            assert_eq!(decide(&[address], address, &[address]), Ok(()));
        }
    }

    #[test]
    fn a_block_allows_its_addresses_at_its_port() {
        assert_eq!(decide(&["*", "10.0.0.0/8:443"], "db.example", &["10.1.2.3"]), Ok(()));
        assert_eq!(
            decide(&["*", "10.0.0.0/8:80"], "db.example", &["10.1.2.3"]).unwrap_err().to_string(),
            "db.example resolves to 10.1.2.3, which is private; \
             to allow it, add \"10.1.2.3:443\" to `sandbox.hosts` too"
        );
    }

    #[test]
    fn localhost_by_name_allows_loopback_for_that_name_alone() {
        assert_eq!(decide(&["localhost"], "localhost", &["127.0.0.1", "::1"]), Ok(()));
        assert!(decide(&["localhost"], "localhost", &["10.0.0.1"]).is_err());
        assert!(decide(&["*", "localhost:80"], "localhost", &["127.0.0.1"]).is_err());
        assert!(decide(&["*", "localhost"], "example.com", &["127.0.0.1"]).is_err());
    }
}

//! Writes Maven's settings: the user's mirrors, and the gateway as proxy, since Java reads no proxy variables.

use std::io;
use std::path::Path;

use super::private;
use super::readable::Readable;
use super::secrets::without_credentials;
use super::user::{User, read_text};
use super::variables::grant_named;

/// The variable that holds a command's token for the gateway.
pub const PROXY_PASSWORD: &str = "WITHY_PROXY_PASSWORD";

const SETTINGS: &str = ".m2/settings.xml";

pub(super) struct Mirror {
    id: String,
    pub url: String,
    of: String,
}

/// The mirrors in the user's settings. Their logins are in another part of the file, which is not read.
pub(super) fn mirrors(user: &User<'_>) -> Vec<Mirror> {
    let text = user.in_home(SETTINGS).and_then(|file| read_text(&file)).unwrap_or_default();
    let Ok(settings) = roxmltree::Document::parse(&text) else { return Vec::new() };
    let mirrors = settings.descendants().filter(|node| node.has_tag_name("mirror"));
    let read = |mirror: roxmltree::Node<'_, '_>| {
        let field = |name| Some(mirror.children().find(|it| it.has_tag_name(name))?.text()?.trim());
        Some(Mirror {
            id: field("id").unwrap_or("mirror").to_owned(),
            url: without_credentials(field("url")?),
            of: field("mirrorOf")?.to_owned(),
        })
    };
    mirrors.filter_map(read).collect()
}

pub(super) fn configure(
    user: &User<'_>,
    home: &Path,
    proxy: Option<(&str, u16)>,
    readable: &mut Readable,
) -> io::Result<()> {
    let mut text = "<settings>\n<mirrors>\n".to_owned();
    for Mirror { id, url, of } in mirrors(user) {
        grant_named(&url, readable);
        let [id, url, of] = [id, url, of].map(|it| it.replace('&', "&amp;").replace('<', "&lt;"));
        text +=
            &format!("<mirror><id>{id}</id><url>{url}</url><mirrorOf>{of}</mirrorOf></mirror>\n");
    }
    text += "</mirrors>\n<proxies>\n";
    for (protocol, (host, port)) in ["http", "https"].into_iter().zip(proxy.into_iter().cycle()) {
        text += &format!(
            "<proxy><id>withy-{protocol}</id><protocol>{protocol}</protocol><host>{host}</host><port>{port}</port>\
             <username>withy</username><password>${{env.{PROXY_PASSWORD}}}</password>\
             <nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>\n"
        );
    }
    text += "</proxies>\n</settings>\n";
    private::write(home, Path::new(SETTINGS), text.as_bytes())
}

//! Nothing that git prints causes a panic, and a remote's URL gives a name that is safe as a relative path.
#![no_main]

use libfuzzer_sys::fuzz_target;
use withy_git::RepositoryName;

fuzz_target!(|output: &[u8]| check(output));

fn check(output: &[u8]) {
    withy_git::fuzz::read(output);
    if let Ok(name) = RepositoryName::of_url(&String::from_utf8_lossy(output)) {
        assert!(name.as_str().split('/').all(|part| !matches!(part, "" | "." | "..")), "{name}");
    }
}

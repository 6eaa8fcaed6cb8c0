//! Each secret of a settings file is a part of that file, and a key is found whatever comes before it.
#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use withy_policy::secret_values;

const KEY: &str = "canary-0123456789";

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(text: &str) {
    for file in [".env", "master.key"] {
        for value in secret_values(Path::new(file), text) {
            assert!(!value.is_empty() && text.contains(value.as_str()), "{value:?}");
        }
    }
    let values = secret_values(Path::new(".env"), &format!("{text}\nAPI_KEY={KEY}\n"));
    assert!(values.contains(KEY), "{values:?}");
}

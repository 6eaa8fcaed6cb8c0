//! Whatever a runner prints or reports gives a table that can be printed and stored, and bounded failures.
#![no_main]

use libfuzzer_sys::fuzz_target;
use withy_proof::read::Reader;
use withy_run::proof::{TestOutcome, Tests};

/// The reader's limits, with room for a name's number and for the mark of a cut.
const MAX_NAME_CHARS: usize = 320;
const MAX_OUTPUT_BYTES: usize = 4100;

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(text: &str) {
    let formats: [fn(&mut Reader, &str); 4] =
        [Reader::output, Reader::jest, Reader::unittest, |reader, xml| drop(reader.junit(xml))];
    for read in formats {
        let (mut once, mut twice) = (Reader::new("/slot"), Reader::new("/slot"));
        read(&mut once, text);
        let failures = once.failures(text);
        let tests = once.finish();

        for (name, _) in tests.iter() {
            assert!(!name.contains(char::is_control), "{name:?}");
            assert!(name.chars().count() <= MAX_NAME_CHARS, "{name:?}");
        }
        assert_eq!(Tests::decode(&tests.encode()).ok().as_ref(), Some(&tests));
        assert_eq!(failures.is_empty(), tests.failed().next().is_none());
        for failure in failures {
            assert_eq!(tests.get(&failure.name), Some(TestOutcome::Failed));
            assert!(failure.output.len() <= MAX_OUTPUT_BYTES, "{:?}", failure.output);
        }

        // A check that runs its suite again has no more tests for that.
        read(&mut twice, text);
        read(&mut twice, text);
        assert_eq!(twice.finish(), tests);
    }
}

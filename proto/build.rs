//! Generates the gRPC code with protox, so that building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// The messages that `--json` prints as they are, but for the fields below.
const PRINTED: [&str; 6] =
    ["AccessToken", "Alert", "Archived", "ChangeMemoryResponse", "MemoryListing", "Note"];
const PRINTED_OTHERWISE: [(&str, &str); 4] = [
    ("MemoryListing.wants_dream", "skip"),
    ("Note.is_in_index", r#"rename = "in_index""#),
    ("Note.is_stale", r#"rename = "stale""#),
    ("Note.repository", "skip"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=withy");
    let mut files = fs::read_dir("withy/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let descriptors = protox::compile(files, ["."])?;
    fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"),
        descriptors.encode_to_vec(),
    )?;
    let mut builder = tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".withy.v1.Chunk")
        .type_attribute(".withy.v1.Merge", "#[derive(serde::Deserialize)]");
    for message in PRINTED {
        builder = builder.message_attribute(format!("v1.{message}"), "#[derive(serde::Serialize)]");
    }
    for (field, how) in PRINTED_OTHERWISE {
        builder = builder.field_attribute(format!("v1.{field}"), format!("#[serde({how})]"));
    }
    builder.compile_fds(descriptors)?;
    Ok(())
}

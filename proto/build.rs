//! Compiles the `.proto` files with protox, so that no `protoc` is needed.

use std::path::PathBuf;

const FILES: [&str; 2] = ["shardtop/v1/shardtop.proto", "shardtop/v1/shard.proto"];

/// The messages that stand in JSON.
const JSON_MESSAGES: &[&str] = &[
    "BestResponse",
    "CompareResponse",
    "ContainsResponse",
    "Hit",
    "Presence",
    "Share",
    "WriteResponse",
    "CountBucket",
    "CountResponse",
    "DeleteStreamResponse",
    "DistinctResponse",
    "Estimate",
    "FailedShard",
    "ListStreamsResponse",
    "Point",
    "ShardStatus",
    "Shards",
    "StatusResponse",
    "StreamInfo",
    "TimeWindow",
    "TopBucket",
    "TopResponse",
    "TrendBucket",
    "TrendingResponse",
];

/// Fields that JSON leaves out when they are absent or empty. Any other absent field is null.
const OMITTED_IF_ABSENT: &[&str] = &[
    "value",
    "lag",
    "by",
    "window",
    "window_a",
    "window_b",
    "baseline",
    "data_from",
    "data_to",
    "CountBucket.doc_count",
    "CountBucket.upper_bound",
    "CountBucket.lower_bound",
    "TopResponse.shards",
    "TrendingResponse.shards",
];
const OMITTED_IF_EMPTY: &[&str] = &["key_parts", "series", "shard_ids", "groups"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=shardtop");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(FILES)?;
    let descriptors = compiler.file_descriptor_set();
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let mut builder =
        tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".");
    for file in &descriptors.file {
        for message in &file.message_type {
            let (name, path) = (message.name(), format!(".shardtop.v1.{}", message.name()));
            if file.name().ends_with("model.proto") {
                builder = builder.extern_path(&path, format!("::shardtop_core::model::{name}"));
            }
            if !JSON_MESSAGES.contains(&name) {
                continue;
            }
            builder = builder.message_attribute(&path, "#[derive(serde::Serialize)]");
            if message.field.iter().any(|field| field.name() == "groups") {
                builder = builder.message_attribute(&path, "#[serde(remote = \"Self\")]");
            }
            for field in message.field.iter().map(|field| field.name()) {
                let qualified = format!("{name}.{field}");
                let is_in =
                    |list: &[&str]| list.contains(&field) || list.contains(&qualified.as_str());
                let test = match (is_in(OMITTED_IF_ABSENT), is_in(OMITTED_IF_EMPTY)) {
                    (true, _) => "Option::is_none",
                    (_, true) => "Vec::is_empty",
                    _ => continue,
                };
                let attribute = format!("#[serde(skip_serializing_if = \"{test}\")]");
                builder = builder.field_attribute(format!("{path}.{field}"), attribute);
            }
        }
    }
    let builder = builder.field_attribute(
        ".shardtop.v1.Hit.record",
        "#[serde(serialize_with = \"crate::json::embed\")]",
    );
    Ok(builder.compile_fds(descriptors)?)
}

//! `model.proto` is a link into `proto/`, so that the wire and the log share one definition.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=model.proto");
    let descriptors = protox::compile(["model.proto"], ["."])?;
    Ok(prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(descriptors)?)
}

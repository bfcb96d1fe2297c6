use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use shardtop_core::{Error, Result};

use crate::{Ending, output};

pub const EXAMPLES: &str = "\
Writes read-token, write-token, cert.pem and key.pem, for their owner's eyes only. Files that exist
are kept. The certificate signs itself, so it is also what callers give as --tls-ca.

Examples:
  shardtop secrets secrets --host top.example.org --host 192.0.2.7";

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// A name or address for the certificate, beside localhost and 127.0.0.1; repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    host: Vec<String>,
}

pub fn run(Args { folder, mut host }: Args) -> Result<Ending> {
    std::fs::create_dir_all(&folder).map_err(|cause| Error::io("make", &folder, cause))?;
    host.extend(["localhost".into(), "127.0.0.1".into()]);
    let signed = rcgen::generate_simple_self_signed(host)
        .map_err(|cause| Error::invalid(format!("cannot make a certificate: {cause}")))?;
    let token = || format!("{:032x}{:032x}\n", rand::random::<u128>(), rand::random::<u128>());
    let sets = [
        vec![("read-token", token())],
        vec![("write-token", token())],
        vec![("key.pem", signed.signing_key.serialize_pem()), ("cert.pem", signed.cert.pem())],
    ];
    for (name, content) in sets
        .into_iter()
        .filter(|set| set.iter().any(|(name, _)| !folder.join(name).exists()))
        .flatten()
    {
        let path = folder.join(name);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let written = file
            .and_then(|mut file| file.write_all(content.as_bytes()).and_then(|()| file.sync_all()));
        written.map_err(|cause| Error::io("write", &path, cause))?;
        output::print(format!("wrote {}\n", path.display()))?;
    }
    Ok(Ending::Whole)
}

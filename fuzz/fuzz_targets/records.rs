//! Access logs, CSV, JSON lines and words give a well-formed batch or an error.
#![no_main]

use shardtop_core::BatchBuilder;
use shardtop_input::{Format, InputFile, Reader, Spec, Stamp, read_in_parallel};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, text)) = bytes.split_first() else { return };
    let format = [Format::AccessLog, Format::Csv, Format::Jsonl, Format::Lines][usize::from(choice % 4)];
    let field = |bit: u8, name: &str| (choice >> bit & 1 == 1 && format != Format::Lines).then(|| name.to_owned());
    let spec = Spec {
        format: Some(format),
        fields: Vec::from_iter(field(2, "url")),
        weight: field(3, "bytes"),
        time: field(4, "time"),
        words: (choice >> 5 & 1 == 1).then_some(1..=1 + usize::from(choice >> 6 & 1)),
        records: choice >> 7 == 1,
        stamp: Stamp::OwnIfAny,
        skip_bad: true,
        ..Spec::default()
    };
    let reader = Reader::new(spec.into(), &[InputFile::in_memory("input", text.to_vec().into())]);
    _ = read_in_parallel(reader, 1, |worker| {
        let mut events = BatchBuilder::default();
        while worker.advance()? {
            worker.extract(&mut events)?;
        }
        worker.extractor.drain(&mut events)?;
        Ok(events.take().validate(true).unwrap())
    });
});

//! The body of a model's response, in each protocol.

use abide_domain::Assembler;
use abide_provider::Protocol;
use abide_schema::{FailureKind, StreamItem};
use anyhow::{Result, ensure};
use futures_util::StreamExt;

type Items = Vec<Result<StreamItem, FailureKind>>;

/// A body means the same however the network splits it.
pub(crate) fn check(body: &[u8]) -> Result<()> {
    for &protocol in Protocol::ALL {
        let whole = decode(protocol, [body])?;
        let split = decode(protocol, body.chunks(1 + body.len() % 13))?;
        ensure!(whole == split, "{protocol} reads {whole:?} whole, and {split:?} in pieces");

        let mut assembler = Assembler::default();
        let refusal = whole.into_iter().flatten().find_map(|item| assembler.push(item).err());
        assembler.close(refusal).for_each(drop);
    }
    Ok(())
}

pub(crate) fn decode<'a>(
    protocol: Protocol,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Items> {
    let items = protocol.decode(chunks.into_iter().map(<[u8]>::to_vec).collect())?;
    let items = items.map(|item| item.map_err(|error| error.failure.kind));
    crate::block_on(async { Ok(items.collect().await) })
}

//! Makes documents of items, and refuses those that would fail a whole command.

use ::mongodb::bson::oid::ObjectId;
use ::mongodb::bson::raw::{CStr, cstr};
use ::mongodb::bson::{self, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};
use serde::Serialize;
use steadline::Key;

use super::error::misfit;
use crate::Error;
use crate::documents::flawed;

pub(super) const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 180;

pub(super) const ID: &CStr = cstr!("_id");

pub(super) fn encode(item: &impl Serialize) -> Result<RawDocumentBuf, Error> {
    let document = bson::serialize_to_raw_document_buf(item);
    let document = document.map_err(|it| misfit("an item does not make a BSON document", it))?;
    if document.as_bytes().len() > MAX_BYTES {
        return Err(flawed("a document is over MongoDB's limit of 16 MiB"));
    } else if is_deeper(&document, MAX_DEPTH) {
        return Err(flawed("a document is nested too deeply for MongoDB"));
    }
    // A null `_id`, as from a `None`, is as good as none.
    match document.get(ID) {
        Ok(Some(RawBsonRef::Null)) => Ok(without_id(&document)),
        _ => Ok(document),
    }
}

fn is_deeper(document: &RawDocument, levels: usize) -> bool {
    // Each level takes at least seven bytes, so most documents need no look.
    if document.as_bytes().len() < 7 * levels {
        return false;
    }
    let mut inner = document.iter().flatten().filter_map(|(_, it)| match it {
        RawBsonRef::Document(inner) => Some(inner),
        RawBsonRef::Array(inner) => RawDocument::from_bytes(inner.as_bytes()).ok(),
        _ => None,
    });
    levels == 0 || inner.any(|it| is_deeper(it, levels - 1))
}

/// A document that has only this one's `_id`, whose bytes can stand for it.
pub(super) fn id_of(document: &RawDocument) -> Option<RawDocumentBuf> {
    Some(RawDocumentBuf::from_iter([(ID, document.get(ID).ok()??)]))
}

pub(super) fn without_id(document: &RawDocument) -> RawDocumentBuf {
    let fields = document.iter().flatten();
    fields.filter(|(name, _)| *name != ID).collect()
}

pub(super) fn id_from(key: Key) -> ObjectId {
    // The bits that do not fit are folded over those that are the same in every key.
    let bytes = (key.as_u128() ^ (key.as_u128() << 56)).to_be_bytes();
    ObjectId::from_bytes(*bytes.first_chunk().expect("a key has 16 bytes"))
}

/// The statement of an `update` command that puts `document` in the place of the one with its `key`.
pub(super) fn replacement(
    document: RawDocumentBuf,
    key: &[String],
) -> Result<RawDocumentBuf, Error> {
    let mut query = RawDocumentBuf::new();
    for name in key {
        let value = document.get(name).ok().flatten();
        let value = value.filter(|it| !matches!(it, RawBsonRef::Null | RawBsonRef::Array(_)));
        let problem = || format!("a document's key `{name}` is missing, null or an array");
        let value = value.ok_or_else(|| flawed(problem()))?;
        let name = <&CStr>::try_from(&**name).expect("the document has such a name");
        // Under `$eq`, a value that looks like an operator is still only a value.
        query.append(name, RawDocumentBuf::from_iter([(cstr!("$eq"), value)]));
    }
    if (document.iter().flatten()).any(|(name, _)| name.as_str().starts_with('$')) {
        let problem = "a field's name begins with `$`, which an upsert would take for an operator";
        return Err(flawed(problem));
    }
    Ok(rawdoc! { "q": query, "u": document, "upsert": true })
}

//! Makes documents of items, and refuses those that would fail a whole command.

use ::mongodb::bson::oid::ObjectId;
use ::mongodb::bson::raw::{CStr, cstr};
use ::mongodb::bson::{self, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::Key;

use super::error::misfit;
use crate::Error;
use crate::digits::careful::Careful;
use crate::digits::long::{UNROUNDED, Watch};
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
        return Err(flawed(
            "a document is nested more deeply than MongoDB allows",
        ));
    }
    Ok(document)
}

#[inline]
pub(super) fn decode<T: DeserializeOwned>(document: &RawDocument) -> Result<T, Error> {
    const UNFIT: &str = "a document does not fit its type";
    let read = || T::deserialize(Careful(bson::RawDeserializer::new(document.as_bytes())?));
    let (long, item) = (Watch::new(), read().map_err(|it| misfit(UNFIT, it))?);
    match long.saw_rounding(|| read().is_err().into()) {
        true => Err(flawed(format!("{UNFIT}: expected {UNROUNDED}"))),
        false => Ok(item),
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

/// A field's value, unless it is missing or null.
pub(super) fn field<'a>(document: &'a RawDocument, name: &str) -> Option<RawBsonRef<'a>> {
    let value = document.get(name).ok().flatten();
    value.filter(|it| !matches!(it, RawBsonRef::Null))
}

/// A document that has only this one's `_id`, whose bytes can stand for it.
pub(super) fn id_of(document: &RawDocument) -> Option<RawDocumentBuf> {
    let mut id = RawDocumentBuf::new();
    id.append(ID, document.get(ID).ok()??);
    Some(id)
}

pub(super) fn without_id(document: &RawDocument) -> RawDocumentBuf {
    let fields = document.iter().flatten();
    fields.filter(|(name, _)| *name != ID).collect()
}

/// Gives `id` to a document that has none, or a null one as from a `None`.
pub(super) fn identify(document: &mut RawDocumentBuf, id: ObjectId) {
    if matches!(document.get(ID), Ok(Some(_))) {
        *document = without_id(document);
    }
    document.append(ID, id);
}

pub(super) fn id_from(key: Key) -> ObjectId {
    // The bits that do not fit are folded over those that are the same in every key.
    let bytes = (key.as_u128() ^ (key.as_u128() << 56)).to_be_bytes();
    ObjectId::from_bytes(*bytes.first_chunk().expect("a key has 16 bytes"))
}

/// The statement of an `update` command that puts `document` in the place of the one with its `key`.
pub(super) fn replacement(
    mut document: RawDocumentBuf,
    key: &[String],
) -> Result<RawDocumentBuf, Error> {
    let mut query = RawDocumentBuf::new();
    for name in key {
        let value = field(&document, name).filter(|it| !matches!(it, RawBsonRef::Array(_)));
        let problem = || format!("a document's key `{name}` is missing, null or an array");
        let value = value.ok_or_else(|| flawed(problem()))?;
        // Under `$eq`, a value that looks like an operator is still only a value.
        let mut equals = RawDocumentBuf::new();
        equals.append(cstr!("$eq"), value);
        let name = <&CStr>::try_from(&**name).expect("the document has such a name");
        query.append(name, equals);
    }
    if (document.iter().flatten()).any(|(name, _)| name.as_str().starts_with('$')) {
        let problem = "a field's name begins with `$`, which an upsert would take for an operator";
        return Err(flawed(problem));
    } else if matches!(document.get(ID), Ok(Some(RawBsonRef::Null))) {
        document = without_id(&document);
    }
    Ok(rawdoc! { "q": query, "u": document, "upsert": true })
}

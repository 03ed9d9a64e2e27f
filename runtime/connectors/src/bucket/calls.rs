//! A bucket's calls, each under its policy.

use std::mem;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use steadline::ReadPolicy;

use super::{Resilience, error};
use crate::Error;
use crate::files::store::{Call, Object, Store};
use crate::kit::lock;

pub(super) trait Objects: ObjectStore + PaginatedListStore {}

impl<S: ObjectStore + PaginatedListStore> Objects for S {}

pub(super) struct Client {
    pub(super) url: String,
    pub(super) objects: Arc<dyn Objects>,
    pub(super) resilience: Resilience,
}

impl Client {
    fn call<'a, T: Send, A: Future<Output = object_store::Result<T>> + Send>(
        &'a self,
        policy: &'a ReadPolicy,
        name: &'a str,
        attempt: impl Fn(Path) -> A + Send + Sync + 'a,
    ) -> Call<'a, T> {
        Box::pin(async move {
            let judge = |failed| error::judge(&self.shown(name), failed);
            let path = Path::parse(name).map_err(|it| judge(it.into()))?;
            let attempt = || async { attempt(path.clone()).await.map_err(judge) };
            policy.call(attempt).await.map_err(Error::from)
        })
    }
}

impl Store for Client {
    fn shown(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.url).into()
    }

    fn find<'a>(&'a self, name: &'a str) -> Call<'a, Option<Object>> {
        self.call(&self.resilience.opens, name, move |path| async move {
            Ok(found(self.objects.head(&path).await)?.map(object))
        })
    }

    fn list<'a>(&'a self, folder: &'a str, deep: bool) -> Call<'a, Vec<Object>> {
        Box::pin(async move {
            let (mut files, prefix) = (Vec::new(), Some(folder).filter(|it| !it.is_empty()));
            let mut options = PaginatedListOptions {
                delimiter: (!deep).then_some("/".into()),
                ..PaginatedListOptions::default()
            };
            loop {
                let list = |_| self.objects.list_paginated(prefix, options.clone());
                let page = self.call(&self.resilience.opens, folder, list).await?;
                files.extend(page.result.objects.into_iter().map(object));
                options.page_token = page.page_token;
                if options.page_token.is_none() {
                    return Ok(without_folders(files, folder));
                }
            }
        })
    }

    fn read<'a>(&'a self, file: &'a Object, range: Range<u64>, room: Vec<u8>) -> Call<'a, Bytes> {
        let (length, room) = ((range.end - range.start) as usize, Mutex::new(room));
        let options = GetOptions {
            // Azure lists a tag without its quotes.
            if_match: (file.version.as_ref()).map(|it| format!("\"{}\"", it.trim_matches('"'))),
            range: Some(range.into()),
            ..GetOptions::default()
        };
        self.call(&self.resilience.source, &file.name, move |path| {
            let (objects, options) = (self.objects.clone(), options.clone());
            let mut bytes = mem::take(&mut *lock(&room));
            apart(async move {
                let mut body = objects.get_opts(&path, options).await?.into_stream();
                bytes.reserve_exact(length);
                while let Some(piece) = body.try_next().await? {
                    bytes.extend_from_slice(&piece);
                }
                Ok(bytes.into())
            })
        })
    }

    fn write<'a>(&'a self, name: &'a str, bytes: Bytes) -> Call<'a, ()> {
        self.call(&self.resilience.sink, name, move |path| {
            let (objects, bytes) = (self.objects.clone(), bytes.clone());
            apart(async move { objects.put(&path, bytes.into()).await.map(drop) })
        })
    }

    fn delete<'a>(&'a self, name: &'a str) -> Call<'a, ()> {
        self.call(&self.resilience.sink, name, move |path| async move {
            found(self.objects.delete(&path).await).map(drop)
        })
    }
}

/// Hashing and copying megabytes would hold up the node's own task, which has items to encode or make.
async fn apart<T: Send + 'static>(
    call: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> object_store::Result<T> {
    steadline::spawn(call).await?
}

fn object(meta: ObjectMeta) -> Object {
    Object {
        name: meta.location.into(),
        size: meta.size,
        modified: meta.last_modified.into(),
        version: meta.e_tag,
    }
}

/// A console makes a folder as an empty object whose name ends with `/`, and the client drops that
/// mark. So an empty object is taken for one if it has no extension, or if the next is within it.
fn without_folders(files: Vec<Object>, folder: &str) -> Vec<Object> {
    let (mut files, mut kept) = (files.into_iter().peekable(), Vec::new());
    while let Some(file) = files.next() {
        let holds = |next: &Object| std::path::Path::new(&next.name).starts_with(&file.name);
        let is_bare = || std::path::Path::new(&file.name).extension().is_none();
        let is_folder = file.size == 0 && (is_bare() || files.peek().is_some_and(holds));
        if file.name.starts_with(folder) && !is_folder {
            kept.push(file);
        }
    }
    kept
}

fn found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

#![deny(deprecated)]

use std::io;

use steadline::sink;

mod reqwest {
    pub struct Client;

    impl Client {
        pub fn put(&self, _url: &str) -> &Self {
            self
        }

        pub async fn send(&self) -> std::io::Result<u16> {
            Ok(500)
        }
    }
}

#[sink]
async fn touch(url: &str, http: &reqwest::Client) -> io::Result<()> {
    http.put(url).send().await?;
    Ok(())
}

fn main() {}

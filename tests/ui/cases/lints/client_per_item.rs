#![deny(deprecated)]

use steadline::transform;

mod reqwest {
    pub struct Client;

    impl Client {
        pub fn new() -> Self {
            Self
        }

        pub async fn fetch(&self, url: &str) -> String {
            url.to_owned()
        }
    }
}

#[transform(allow(classifier_feature_off))]
async fn fetch(url: &str) -> String {
    reqwest::Client::new().fetch(url).await
}

fn main() {}

//! Headless Chromium, through the WebDriver server that `tests/services chromium` starts.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;
use std::{env, fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{ms, request, secs};

/// These keep it from reaching for anything but the page.
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(crate) struct Browser {
    driver: SocketAddr,
    session: String,
}

impl Browser {
    pub(crate) fn open(page: SocketAddr) -> Self {
        let driver = env::var("STEADLINE_CHROMEDRIVER").expect("tests/services sets it");
        let mut browser = Self {
            driver: driver.parse().unwrap(),
            session: "/session".to_owned(),
        };
        let more = env::var("STEADLINE_CHROMIUM_FLAGS").unwrap_or_default();
        let flags = Vec::from_iter(FLAGS.into_iter().chain(more.split_whitespace()));
        let wanted = json!({
            "goog:chromeOptions": { "args": flags },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.post("/url", json!({ "url": format!("http://{page}/") }));
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let path = format!("{}{path}", self.session);
        let reply = request(self.driver, "POST", &path, &body.to_string());
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        reply.body.parse::<Value>().unwrap()["value"].take()
    }

    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// The text of each element that `selector` finds.
    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        let found = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.evaluate(&format!("{found}.map(it => it.textContent)")))
            .unwrap()
    }

    /// Waits until an element that `selector` finds has `words` in it.
    pub(crate) fn wait_for(&self, selector: &str, words: &str) {
        let began = Instant::now();
        while !self.texts(selector).iter().any(|it| it.contains(words)) {
            assert!(
                began.elapsed() < secs(180),
                "no {selector} says {words:?}: {:?} {}",
                self.texts("body"),
                self.log()
            );
            thread::sleep(ms(100));
        }
    }

    /// What the console has been told since the last call, such as errors and refused requests.
    pub(crate) fn log(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": command, "params": params }),
        )
    }

    pub(crate) fn resize(&self, width: u32, height: u32) {
        let window =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", window);
    }

    /// Saves one in the folder that `STEADLINE_SCREENSHOTS` names, if that is set.
    pub(crate) fn screenshot(&self, name: &str) {
        if let Some(folder) = env::var_os("STEADLINE_SCREENSHOTS") {
            let shot = self.devtools("Page.captureScreenshot", json!({}));
            let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap());
            fs::write(Path::new(&folder).join(format!("{name}.png")), png.unwrap()).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        request(self.driver, "DELETE", &self.session, "");
    }
}

//! What a bucket refuses before it sends anything.

use steadline::Verdict;
use steadline_connectors::bucket::{Bucket, Builder};

use crate::support::chain;

fn refusal(builder: Builder) -> String {
    assert!(!format!("{builder:?}").contains("hunter2"));
    let error = builder.build().unwrap_err();
    assert_eq!(error.verdict(), Verdict::Fatal);
    assert!(!chain(&error).contains("hunter2"), "{}", chain(&error));
    error.to_string()
}

#[test]
fn a_missing_credential_is_named() {
    let (s3, azure) = (Bucket::builder("s3://b"), Bucket::builder("az://b"));
    let with_id = s3.clone().set("access_key_id", "id");
    for (builder, variable) in [
        (with_id.clone(), "AWS_SECRET_ACCESS_KEY"),
        (
            with_id.set("secret_access_key", ""),
            "AWS_SECRET_ACCESS_KEY",
        ),
        (s3.clone().set("skip_signature", "No"), "AWS_ACCESS_KEY_ID"),
        (s3, "AWS_ACCESS_KEY_ID"),
        (Bucket::builder("gs://b"), "GOOGLE_APPLICATION_CREDENTIALS"),
        (
            azure.set("client_secret", "hunter2"),
            "AZURE_STORAGE_ACCOUNT_KEY",
        ),
    ] {
        let words = refusal(builder);
        assert!(words.contains("://b: there is no credential") && words.contains(variable));
    }
}

#[test]
fn a_bad_url_or_setting_is_refused_and_no_secret_is_shown() {
    for url in [
        "b",
        "s3://",
        "s3://..",
        "s3://b/folder",
        "s3://id:hunter2@b",
        "http://b",
    ] {
        assert!(refusal(Bucket::builder(url)).starts_with("a bucket's URL must be"));
    }
    let open = Bucket::builder("s3://b").set("skip_signature", "true");
    let azure = Bucket::builder("az://b").set("access_key", "hunter2!");
    let google = Bucket::builder("gs://b").set("service_account_key", "\"hunter2\"");
    for (builder, words) in [
        (
            open.clone().set("secret", "hunter2"),
            "has no setting `secret`",
        ),
        (
            open.root_certificates("hunter2"),
            "holds no PEM certificate",
        ),
        (azure.clone(), "`account_name` is not set"),
        (
            azure.set("account_name", "a"),
            "the credential is malformed",
        ),
        (
            Bucket::builder("gs://b").set("service_account", "/missing/hunter2"),
            "file cannot be read",
        ),
        (google, "the credential is malformed"),
    ] {
        let found = refusal(builder);
        assert!(found.contains(words), "{found}");
    }
}

/// A copy of this test has the variables, and no others. It runs no node, so it sends nothing.
#[test]
fn the_environment_is_read_only_when_asked_for() {
    const IS_COPY: &str = "STEADLINE_IS_COPY";
    if std::env::var_os(IS_COPY).is_some() {
        Bucket::new("s3://b").unwrap();
        let emptied = Bucket::builder("s3://b")
            .set("access_key_id", "")
            .environment();
        for builder in [
            emptied,
            Bucket::builder("s3://b"),
            Bucket::builder("az://b").environment(),
        ] {
            assert!(refusal(builder).contains("there is no credential"));
        }
        return;
    }
    let copy = std::process::Command::new(std::env::current_exe().unwrap())
        .args([
            "settings::the_environment_is_read_only_when_asked_for",
            "--exact",
        ])
        .env_clear()
        .envs([
            (IS_COPY, "1"),
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "hunter2"),
        ])
        .envs([
            ("AWS_ENDPOINT", "http://127.0.0.1"),
            ("AWS_PAGER", "less"),
            ("TOKEN", "other"),
        ])
        .output();
    let said = String::from_utf8(copy.unwrap().stdout).unwrap();
    assert!(said.contains("ok. 1 passed"), "{said}");
}

//! Addresses, logins and TLS.

use std::fs;

use steadline::Verdict;
use steadline_connectors::mysql::{Builder, Error, MySql};

use crate::scratch::{Scratch, home, options};
use crate::shared::scan::read;
use crate::shared::sink::refused;
use crate::shared::{EVENTS, events, expect, load};

async fn is_encrypted(builder: Builder) -> Result<bool, Error> {
    let (db, status) = (builder.build()?, "SHOW SESSION STATUS LIKE 'Ssl_cipher'");
    let cipher = db.read(async |tx| Ok(tx.query_one(status, &[]).await?.try_get::<String>(1)?));
    Ok(!cipher.await?.is_empty())
}

#[test]
fn a_bad_address_is_refused_at_once_and_not_quoted() {
    for (url, words) in [
        ("postgres://app:secret@localhost/shop", "scheme"),
        ("mysql://app:secret@localhost", "a database"),
        ("mysql://app:7?secret@localhost/shop", "%3F"),
        ("mysql://app:p@ss?secret@localhost/shop", "%3F"),
        ("mysql://app:secret@localhost:port/shop", "not valid"),
        (
            "mysql://app:secret@localhost/shop?ssl-mode=REQUIRED",
            "ssl-mode",
        ),
    ] {
        let error = MySql::new(url).unwrap_err().to_string();
        assert!(
            error.contains(words) && !error.contains("secret"),
            "{error}"
        );
    }
    let builder = |url| MySql::builder(url).root_certificates("not PEM").build();
    expect(builder("mariadb://app@localhost/shop"), "PEM");
    expect(
        builder("mysql://app@localhost/shop?require_ssl=false"),
        "requires TLS",
    );
    let db = MySql::new("mysql://app:secret@localhost/shop").unwrap();
    assert!(!format!("{db:?} {:?}", db.table("t")).contains("secret"));
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_wrong_password_or_database_fails_before_any_item_is_read() {
    let scratch = Scratch::new(EVENTS).await;
    let password = options().pass().unwrap().to_owned();
    for (url, words) in [
        (
            scratch.url().replace(&password, "wrong"),
            "the password was not accepted",
        ),
        (
            scratch.url().replace(&format!(":{password}"), ""),
            "the password was not accepted",
        ),
        (scratch.url() + "_absent", "Unknown database"),
    ] {
        let db = MySql::new(&url).unwrap();
        refused(events(db.table("events")), words).await;
        expect(read(db.scan("SELECT id FROM events", ["id"])).await, words);
    }
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_missing_right_shows_before_any_item_is_read() {
    let scratch = Scratch::new(EVENTS).await;
    let (name, password) = (&scratch.name, options().pass().unwrap().to_owned());
    let user = format!("{name}@'127.0.0.1'");
    scratch
        .run(&format!(
            "CREATE USER {user} IDENTIFIED BY '{password}'; GRANT SELECT ON events TO {user}"
        ))
        .await;
    let table = || {
        MySql::new(&scratch.url().replace("tester", name))
            .unwrap()
            .table("events")
    };
    refused(events(table()), "INSERT command denied").await;
    scratch
        .run(&format!("GRANT INSERT ON events TO {user}"))
        .await;
    refused(events(table()), "steadline_tokens").await;
    load(vec![1], events(table().without_tokens()))
        .await
        .unwrap();

    // Once the connector's table is there, it takes no right to create.
    load(vec![2], events(scratch.db().table("events")))
        .await
        .unwrap();
    scratch
        .run(&format!(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON steadline_tokens TO {user}"
        ))
        .await;
    load(vec![3], events(table())).await.unwrap();
    assert_eq!(scratch.ids().await, ["1", "2", "3"]);
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn tls_is_checked_and_is_required_unless_the_host_is_plainly_this_one() {
    let scratch = Scratch::new(EVENTS).await;
    let authority = fs::read(home().join("../ca.crt")).unwrap();
    let at = |host, query| MySql::builder(&(scratch.url().replace("127.0.0.1", host) + query));
    assert!(!is_encrypted(at("127.0.0.1", "")).await.unwrap());
    assert!(
        is_encrypted(at("localhost", "").root_certificates(&*authority))
            .await
            .unwrap()
    );
    assert!(
        is_encrypted(at("localhost", "?require_ssl=true&verify_ca=false"))
            .await
            .unwrap()
    );
    // It is the same server, by a name that does not look like a loopback address.
    assert!(
        !is_encrypted(at("127.1", "?require_ssl=false"))
            .await
            .unwrap()
    );
    for unchecked in [
        at("127.1", ""),
        at("localhost", "?require_ssl=true"),
        at("127.0.0.1", "").root_certificates(&*authority),
    ] {
        let error = is_encrypted(unchecked).await.unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), (Verdict::Fatal, 1));
        assert!(error.to_string().contains("TLS"), "{error}");
    }
}

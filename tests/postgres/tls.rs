//! TLS, and libpq's ways of asking for it. Every address here leads to the test server.

use std::{env, fs};

use steadline::Verdict;
use steadline_connectors::postgres::{Builder, Postgres};
use tempfile::tempdir;

use crate::server::{Schema, another_process, home, password, port, result_of};

fn builder(host: &str, query: &str) -> Builder {
    let (password, port) = (password(), port());
    let query = query.replace("HOME", home().to_str().unwrap());
    Postgres::builder(&format!(
        "postgres://postgres:{password}@{host}:{port}/postgres?{query}"
    ))
}

/// `encrypted`, `plain`, or the error, which must not have been retried.
async fn outcome(builder: Builder) -> String {
    let db = match builder.build() {
        Ok(db) => db,
        Err(error) => return error.to_string(),
    };
    let ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    match db
        .read(async |tx| Ok(tx.query_one_scalar(ssl, &[]).await?))
        .await
    {
        Ok(true) => "encrypted".to_owned(),
        Ok(false) => "plain".to_owned(),
        Err(error) if (error.verdict(), error.attempts()) == (Verdict::Fatal, 1) => {
            error.to_string()
        }
        Err(error) => format!("{} after {}", error.verdict(), error.attempts()),
    }
}

/// Each case is a host, a query and what its outcome must hold.
async fn mismatches(cases: &[(&str, &str, &str)]) -> Vec<String> {
    let mut wrong = Vec::new();
    for (host, query, expected) in cases {
        let outcome = outcome(builder(host, query)).await;
        if !outcome.contains(expected) {
            wrong.push(format!("{host}?{query}: {outcome}"));
        }
    }
    wrong
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_mode_checks_what_it_says() {
    let _turn = Schema::new("").await;
    let wrong = mismatches(&[
        ("localhost", "", "encrypted"),
        ("localhost", "sslmode=disable", "plain"),
        ("localhost", "sslmode=allow", "encrypted"),
        ("localhost", "sslmode=require", "UnknownIssuer"),
        ("localhost", "sslmode=verify-full", "UnknownIssuer"),
        ("localhost", "sslrootcert=system", "UnknownIssuer"),
        (
            "localhost",
            "sslrootcert=system&sslmode=prefer",
            "`verify-full`",
        ),
        ("localhost", "sslmode=verify-ca", "`sslrootcert`"),
        (
            "localhost",
            "sslmode=verify-ca&sslrootcert=HOME/self-signed.crt",
            "invalid peer",
        ),
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=HOME/ca.crt&channel_binding=require",
            "encrypted",
        ),
        (
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=HOME/ca.crt",
            "not valid for name",
        ),
        ("127.0.0.1", "sslrootcert=HOME/ca.crt", "not valid for name"),
        (
            "127.0.0.1",
            "sslmode=verify-ca&sslrootcert=HOME/ca.crt",
            "encrypted",
        ),
        (
            "127.0.0.1",
            "sslmode=require&sslrootcert=HOME/ca.crt",
            "encrypted",
        ),
        ("localhost", "sslrootcert=HOME/missing", "`sslrootcert`"),
        ("", "hostaddr=127.0.0.1", "encrypted"),
        ("", "host=HOME&sslmode=verify-full", "plain"),
    ]);
    assert_eq!(wrong.await, [""; 0]);
}

/// `hostaddr` is where the connection goes, so the name is never looked up.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_is_not_local_is_verified_by_default() {
    let _turn = Schema::new("").await;
    let wrong = mismatches(&[
        (
            "db.invalid",
            "hostaddr=127.0.0.1",
            "give its authority with `sslrootcert`",
        ),
        (
            "db.invalid",
            "hostaddr=127.0.0.1&sslmode=prefer",
            "encrypted",
        ),
        ("db.invalid", "hostaddr=127.0.0.1&sslmode=disable", "plain"),
    ]);
    assert_eq!(wrong.await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_certificate_logs_in() {
    let schema = Schema::new("CREATE ROLE certified LOGIN").await;
    let wrong = mismatches(&[
        ("localhost", "user=certified", "28000"),
        (
            "localhost",
            "user=certified&sslcert=HOME/client.crt&sslkey=HOME/client.key",
            "encrypted",
        ),
        (
            "localhost",
            "user=certified&sslcert=HOME/client.crt",
            "`sslkey`",
        ),
    ]);
    let wrong = wrong.await;
    let read = |name| fs::read(home().join(name)).unwrap();
    let in_code = builder("localhost", "user=certified").root_certificates(read("ca.crt"));
    let in_code = outcome(in_code.client_certificate(read("client.crt"), read("client.key"))).await;
    schema.run("DROP ROLE certified").await;
    assert_eq!((wrong, &*in_code), (vec![], "encrypted"));
}

async fn present(schema: &Schema, certificate: &str) {
    let path = home().join(certificate).display().to_string();
    schema
        .run(&format!("ALTER SYSTEM SET ssl_cert_file = '{path}'"))
        .await;
    schema.run("SELECT pg_reload_conf()").await;
    let loaded = format!("pg_settings WHERE name = 'ssl_cert_file' AND setting = '{path}'");
    schema.until_count(&loaded, 1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_certificates_of_the_servers_own_manual_are_taken() {
    const BY_AUTHORITY: &str = "sslmode=verify-full&sslrootcert=HOME/ca.crt";
    const BY_ITSELF: &str = "sslmode=verify-full&sslrootcert=HOME/self-signed.crt";
    let (schema, mut wrong) = (Schema::alone("").await, Vec::new());
    for (certificate, trusted, untrusted) in [
        ("no-extensions.crt", BY_AUTHORITY, BY_ITSELF),
        ("self-signed.crt", BY_ITSELF, BY_AUTHORITY),
    ] {
        present(&schema, certificate).await;
        let cases = [
            ("localhost", "", "encrypted"),
            ("localhost", trusted, "encrypted"),
            ("127.0.0.1", trusted, "not valid for name"),
            ("localhost", untrusted, "invalid peer"),
        ];
        wrong.extend(mismatches(&cases).await);
    }
    present(&schema, "expired.crt").await;
    wrong.extend(mismatches(&[("localhost", BY_AUTHORITY, "xpired")]).await);
    present(&schema, "server.crt").await;
    assert_eq!(wrong, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_certificate_is_taken_only_where_psql_takes_it() {
    let (schema, mut wrong) = (Schema::alone("").await, Vec::new());
    let unfit =
        "ca-expired ca-leaf ca-for-clients ca-for-signatures ca-renamed ca-issued ca-too-deep";
    for (certificate, fit) in [
        ("for-clients", ""),
        ("no-extensions", "ca ca-with-root"),
        ("server", "ca ca-with-root"),
    ] {
        present(&schema, &format!("{certificate}.crt")).await;
        let refused = unfit.split(' ').chain([certificate]).map(|it| (it, false));
        for (roots, expected) in refused.chain(fit.split_whitespace().map(|it| (it, true))) {
            let query = format!(
                "sslmode=verify-full&sslrootcert={}/{roots}.crt",
                home().display()
            );
            let ours = outcome(builder("localhost", &query)).await;
            let url = format!("postgres://postgres@localhost:{}/postgres?{query}", port());
            let mut psql = tokio::process::Command::new("psql");
            let psql = psql.args(["-Xwc", "", &url]).env("PGPASSWORD", password());
            let theirs = psql.output().await.unwrap().status.success();
            if (ours == "encrypted", theirs) != (expected, expected) {
                wrong.push(format!(
                    "{certificate} under {roots}: {ours}; psql: {theirs}"
                ));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn libpqs_variables_fill_in_what_the_url_leaves_out() {
    const URL: &str = "STEADLINE_URL";
    if let Ok(url) = env::var(URL) {
        return println!("result {}", outcome(Postgres::builder(&url)).await);
    }
    let (_turn, folder) = (Schema::new("").await, tempdir().unwrap());
    let (port, password) = (port().to_string(), password());
    let outcome = async |url: &str, variables: &[(&str, &str)]| {
        let mut process = another_process("tls::libpqs_variables_fill_in_what_the_url_leaves_out");
        let process = process.env(URL, url).env("HOME", folder.path());
        result_of(process.envs(variables.iter().copied())).await
    };
    let (url, secret) = (
        format!("postgres://postgres@localhost:{port}"),
        ("PGPASSWORD", &*password),
    );
    let required = outcome(
        &format!("{url}?password={password}"),
        &[("PGSSLMODE", "require")],
    )
    .await;
    assert!(required.contains("UnknownIssuer"), "{required}");
    assert_eq!(outcome(&url, &[secret]).await, "encrypted");
    let overruled = [secret, ("PGSSLMODE", "require"), ("PGUSER", "nobody")];
    assert_eq!(
        outcome(&format!("{url}?sslmode=disable"), &overruled).await,
        "plain"
    );
    assert!(
        outcome(&url, &[secret, ("PGSERVICE", "shop")])
            .await
            .contains("`service`")
    );

    // This shows that `PGPORT` is read, before a connection depends on it.
    assert!(outcome("", &[("PGPORT", "none")]).await.contains("`port`"));
    let authority = home().join("ca.crt");
    let all = [
        ("PGHOST", "localhost"),
        ("PGPORT", &port),
        ("PGUSER", "postgres"),
        ("PGDATABASE", "postgres"),
        ("PGSSLMODE", "verify-full"),
        ("PGSSLROOTCERT", authority.to_str().unwrap()),
        secret,
    ];
    assert_eq!(outcome("", &all).await, "encrypted");

    let passwords = format!(
        "# a comment\nlocalhost:1:*:*:wrong\n*:*:*:other:wrong\nlocalhost:{port}:*:post\\gres:{password}\n*:*:*:*:wrong"
    );
    fs::write(folder.path().join(".pgpass"), passwords).unwrap();
    fs::create_dir(folder.path().join(".postgresql")).unwrap();
    fs::copy(authority, folder.path().join(".postgresql/root.crt")).unwrap();
    assert_eq!(
        outcome(&format!("{url}?sslmode=verify-full"), &[]).await,
        "encrypted"
    );
    fs::write(folder.path().join(".postgresql/root.crl"), "").unwrap();
    let revoking = outcome(&format!("{url}?sslmode=verify-full"), &[]).await;
    assert!(revoking.contains("root.crl"), "{revoking}");
}

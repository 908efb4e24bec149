//! The manual's Rust snippets, compiled as doc tests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    admin: "docs/admin.md",
    consuming: "docs/consuming.md",
    errors: "docs/errors.md",
    from_rdkafka: "docs/from-rdkafka.md",
    jobs: "docs/jobs.md",
    logins: "docs/logins.md",
    producing: "docs/producing.md",
    production: "docs/production.md",
    reading: "docs/reading.md",
    security: "docs/security.md",
    settings: "docs/settings.md",
    share_groups: "docs/share-groups.md",
    statistics: "docs/statistics.md",
    testing: "docs/testing.md",
    transactions: "docs/transactions.md",
    tutorial: "docs/tutorial.md",
}

//! Files, processes and encoders.

use super::{Library, PLAIN};

const FS_FUNCTIONS: &[&str] = &[
    "canonicalize",
    "copy",
    "create_dir",
    "create_dir_all",
    "exists",
    "hard_link",
    "metadata",
    "read",
    "read_dir",
    "read_link",
    "read_to_string",
    "remove_dir",
    "remove_dir_all",
    "remove_file",
    "rename",
    "set_permissions",
    "symlink_metadata",
    "write",
];

const STREAM_METHODS: &[&str] = &[
    "open",
    "create",
    "create_new",
    "connect",
    "read",
    "read_exact",
    "read_to_end",
    "read_to_string",
    "write",
    "write_all",
    "sync_all",
    "sync_data",
];

const PROCESS_METHODS: &[&str] = &["status", "output", "wait_with_output"];

pub(crate) const STD: &Library = &Library {
    name: "std",
    crates: &["std"],
    types: &["BufWriter"],
    buffers: &["BufWriter"],
    statuses: PROCESS_METHODS,
    synchronous: &["wait", "wait_with_output"],
    blocking: &[
        ("std::fs", FS_FUNCTIONS),
        ("std::fs::File", STREAM_METHODS),
        ("std::fs::OpenOptions", &["open"]),
        ("std::io", &["lines", "read_line"]),
        ("std::net::TcpStream", STREAM_METHODS),
        ("std::net::TcpListener", &["accept"]),
        ("std::process::Command", &["output", "status"]),
        ("std::sync::mpsc::Receiver", &["recv", "recv_timeout"]),
    ],
    ..PLAIN
};

pub(super) const LIBRARIES: &[Library] = &[
    *STD,
    Library {
        name: "tokio",
        crates: &["tokio"],
        buffers: &["BufWriter", "BufStream", "File"],
        statuses: PROCESS_METHODS,
        ..PLAIN
    },
    Library {
        name: "csv",
        crates: &["csv", "csv_async"],
        buffers: &["Writer", "AsyncWriter", "AsyncSerializer"],
        ..PLAIN
    },
    Library {
        name: "a compressor",
        crates: &["flate2", "async_compression"],
        buffers: &[
            "GzEncoder",
            "GzipEncoder",
            "ZlibEncoder",
            "ZstdEncoder",
            "DeflateEncoder",
        ],
        ..PLAIN
    },
    Library {
        name: "parquet",
        crates: &["parquet"],
        buffers: &["ArrowWriter", "AsyncArrowWriter"],
        ..PLAIN
    },
];

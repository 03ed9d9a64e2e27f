//! Made-up airports and routes, for a run with no input of its own.

use std::path::{Path, PathBuf};
use std::{fs, io};

const AIRPORTS: u8 = 100;

/// Writes the routes and the airports into `folder`. Two routes have an unknown airport, and one
/// row is malformed.
pub(crate) fn write(folder: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let mut random = fastrand::Rng::with_seed(1);
    let code = |n: u8| {
        format!(
            "Q{}{}",
            char::from(b'A' + n / 10),
            char::from(b'A' + n % 10)
        )
    };
    let mut airports = vec!["iata,latitude,longitude\n".to_owned()];
    let mut routes = vec!["origin,destination,count\n".to_owned()];
    for origin in 0..AIRPORTS {
        let (latitude, longitude) = (random.i16(-60..70), random.i16(-180..180));
        airports.push(format!("{},{latitude},{longitude}\n", code(origin)));
        for destination in (0..AIRPORTS).filter(|&it| it != origin) {
            let count = random.u16(1..5000);
            routes.push(format!("{},{},{count}\n", code(origin), code(destination)));
        }
    }
    routes.insert(1000, "QAA,ZZZ,12\n".into());
    routes.insert(4000, "QAB,QAC,many\n".into());
    routes.insert(7000, "ZZZ,QAA,15\n".into());

    let save = |name, lines: Vec<String>| {
        let (path, text) = (folder.join(name), lines.concat());
        // Another run may be reading it.
        if !fs::read_to_string(&path).is_ok_and(|it| it == text) {
            fs::write(&path, text)?;
        }
        io::Result::Ok(path)
    };
    Ok((
        save("sample-routes.csv", routes)?,
        save("sample-airports.csv", airports)?,
    ))
}

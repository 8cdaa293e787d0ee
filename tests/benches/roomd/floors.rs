//! What nothing on this machine can beat.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use roomd_tests::cloudroom::Cloudroom;
use roomd_tests::{Cloud, World};

use crate::measure::{Timing, sample, table, time};

pub fn run() {
    let cloud = Cloud::new();
    table(&["Floor", "Time"]);
    println!("| A socket echo through forwarding processes | {} |", echo());
    println!("| A bare HTTP round trip to the simulator | {} |", round_trip(&cloud.cloudroom));
    println!("| One synced SQLite commit | {} |", commit(&cloud.world));
    println!(
        "| Starting a process that does nothing | {} |",
        sample(200, || time(|| Command::new("true").status().unwrap()))
    );
}

/// Pipe, socket and back, as through the shim.
fn echo() -> Timing {
    let (near, far) = UnixStream::pair().unwrap();
    let end = || Stdio::from(OwnedFd::from(near.try_clone().unwrap()));
    let mut there = Command::new("cat").stdin(Stdio::piped()).stdout(end()).spawn().unwrap();
    let mut back = Command::new("cat").stdin(end()).stdout(Stdio::piped()).spawn().unwrap();
    std::thread::spawn(move || {
        BufReader::new(&far)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| (&far).write_all((line + "\n").as_bytes()))
    });

    let (mut input, mut output) =
        (there.stdin.take().unwrap(), BufReader::new(back.stdout.take().unwrap()));
    let timing = sample(2000, || {
        time(|| {
            input.write_all(b"a line\n").unwrap();
            assert!(output.read_line(&mut String::new()).unwrap() > 0);
        })
    });
    for mut forwarder in [there, back] {
        forwarder.kill().unwrap();
        forwarder.wait().unwrap();
    }
    timing
}

pub fn round_trip(cloudroom: &Cloudroom) -> Timing {
    let mut socket = TcpStream::connect(cloudroom.url().trim_start_matches("http://")).unwrap();
    socket.set_nodelay(true).unwrap();
    let mut buffer = [0; 1024];
    sample(2000, || {
        time(|| {
            socket.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
            let length = socket.read(&mut buffer).unwrap();
            assert!(buffer[..length].ends_with(b"}"));
        })
    })
}

pub fn commit(world: &World) -> Timing {
    let db = rusqlite::Connection::open(world.home().join("floor.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; CREATE TABLE t (x)";
    db.execute_batch(setup).unwrap();
    sample(300, || time(|| db.execute("INSERT INTO t VALUES (1)", []).unwrap()))
}

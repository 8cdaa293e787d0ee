//! Lower bounds: the time that the same work takes without roomd.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use roomd_tests::cloudroom::{Cloudroom, PERSONAL, Turns};
use roomd_tests::{Cloud, World};
use serde_json::json;

use crate::inputs::Inputs;
use crate::measure::{Timing, sample, table, time};

/// A write is timed on a quiet daemon, not behind its reading of the last one.
pub const SETTLE: Duration = Duration::from_millis(8);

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

fn round_trip(cloudroom: &Cloudroom) -> Timing {
    let mut socket = connect(cloudroom);
    let request = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";
    sample(2000, || time(|| exchange(&mut socket, request)))
}

/// What a tell cannot do without: reading its thread, then sending 1 kB.
pub fn bare_tell(cloud: &Cloud) -> Timing {
    let (cloudroom, thread) = (&cloud.cloudroom, cloud.cloudroom.add_thread(PERSONAL));
    thread.set_turns(Turns::Hold);
    // roomd earns the token that this borrows.
    cloud.agent().call("thread_stop", json!({ "thread_id": thread.id })).ok();
    cloud.world.terminate_daemon();
    let token = cloudroom.tokens().pop().unwrap();
    let input = json!([{ "type": "text", "text": Inputs::new().text(1000), "mentions": [] }]);
    let body = json!({ "mode": "queue-if-active", "input": input }).to_string();

    let mut socket = connect(cloudroom);
    let path = format!("/api/v1/threads/{}", thread.id);
    let head = format!("HTTP/1.1\r\nHost: localhost\r\nx-cloudroom-caller: {token}\r\n");
    let kind = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    let requests =
        [format!("GET {path} {head}\r\n"), format!("POST {path}/send {head}{kind}\r\n\r\n{body}")];
    sample(200, || {
        thread.finish();
        std::thread::sleep(SETTLE);
        time(|| requests.iter().for_each(|request| exchange(&mut socket, request)))
    })
}

fn connect(cloudroom: &Cloudroom) -> TcpStream {
    let socket = TcpStream::connect(cloudroom.url().trim_start_matches("http://")).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

fn exchange(socket: &mut TcpStream, request: &str) {
    let mut buffer = [0; 8192];
    socket.write_all(request.as_bytes()).unwrap();
    let length = socket.read(&mut buffer).unwrap();
    assert!(buffer.starts_with(b"HTTP/1.1 200") && buffer[..length].ends_with(b"}"));
}

pub fn commit(world: &World) -> Timing {
    let db = rusqlite::Connection::open(world.home().join("floor.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; CREATE TABLE t (x)";
    db.execute_batch(setup).unwrap();
    sample(300, || time(|| db.execute("INSERT INTO t VALUES (1)", []).unwrap()))
}

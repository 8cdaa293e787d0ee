//! The hooks in the manual, each with its address changed to that of a local server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use crate::*;

const MANUAL: &str = include_str!("../../../docs/notifications.md");

/// Ends a job with this title, and gives the body that the recipe under `heading` posts.
fn posted_by(heading: &str, title: &str) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let section = MANUAL.split_once(heading).unwrap().1;
    let recipe = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let (before, rest) = recipe.split_once("\nurl=").unwrap();
    let (address, after) = (server.local_addr().unwrap(), rest.split_once('\n').unwrap().1);
    let cloud = Cloud::new();
    cloud.world.write_program("hook", format!("{before}\nurl=http://{address}/\n{after}"));
    set_settings(&cloud.world, "ROOMD_HOOK=~/hook");
    let job = start_job(&cloud, title);
    job.thread.complete("Done");

    server.set_nonblocking(true).unwrap();
    let (mut stream, _) = eventually_some("the hook connects", || server.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    assert_eq!(head[0], "POST / HTTP/1.1");
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
    await_dealt_with(&cloud.world, &job);
    String::from_utf8(body).unwrap()
}

#[test]
#[ignore = "needs curl and jq"]
fn the_phone_recipe_posts_one_line() {
    assert_eq!(posted_by("### A push", "Fix \"$HOME\" \\n"), "job completed: Fix \"$HOME\" \\n");
}

#[test]
#[ignore = "needs curl and jq"]
fn the_chat_recipe_lets_no_title_mention_anyone() {
    let message: Value = serde_json::from_str(&posted_by("### A chat", "<!channel> & co")).unwrap();
    assert_eq!(message["text"], "job completed: &lt;!channel&gt; &amp; co");
    assert_eq!(message["mrkdwn"], false);
}

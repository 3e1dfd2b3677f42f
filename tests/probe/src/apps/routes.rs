/// Calls a macro with the routes that differ only in their options: a name, a path, the attribute's
/// options, and the same as calls on a middleware's builder. Each takes POST, PATCH, PUT and GET,
/// where the framework lets one handler do so.
#[allow(unused_macros, reason = "where no framework's feature is on")]
macro_rules! for_each_route {
    ($callback:ident) => {
        $callback! {
            orders "/orders" [] [];
            refunds "/refunds" [] [];
            tolerant "/tolerant"
                [ttl = "24h", exclude = "$.meta.ts", methods = [POST, PATCH]]
                [.ttl("24h").exclude("$.meta.ts").methods(["POST", "PATCH"])];
            waiting "/waiting" [wait = "5s"] [.wait("5s")];
            optional "/optional" [required = false] [.required(false)];
            brief "/brief" [ttl = "2s"] [.ttl("2s")];
            keep_all "/keep-all" [keep = all] [.keep(::idempot::http::Keep::all())];
            unique "/unique" [unique_body] [.unique_body(true)];

            keep_success "/keep-success" [keep = success] [.keep(::idempot::http::Keep::success())];
            keep_located "/keep-located"
                [keep = $crate::apps::probe::has_location]
                [.keep(::idempot::http::Keep::when($crate::apps::probe::has_location))];
            narrow "/narrow"
                [include = ["amount", "$.items[*].sku"], exclude = "nonce"]
                [.include(["amount", "$.items[*].sku"]).exclude("nonce")];
            blind "/blind" [fingerprint = none] [.no_fingerprint()];
            sliding "/sliding" [ttl = "1h", sliding] [.ttl("1h").sliding(true)];
            forever "/forever" [ttl = "forever"] [.ttl("forever")];
            hasty "/hasty" [timeout = "50ms"] [.timeout("50ms")];
            careless "/careless" [fail_open] [.fail_open(true)];
            small "/small"
                [max_body = "1KiB", max_response = "1KiB", omit_headers = "Set-Cookie"]
                [.max_body("1KiB").max_response("1KiB").omit_headers("Set-Cookie")];
            picky "/picky"
                [compare_headers = ["Content-Type", "X-Version"], store_headers = "Location"]
                [.compare_headers(["Content-Type", "X-Version"]).store_headers("Location")];
            renamed "/renamed"
                [header = "X-Request-Id", key_length = 3..=8, scope = global, namespace = "renamed"]
                [.header("X-Request-Id").key_length(3..=8).global_scope().namespace("renamed")];
        }
    };
}

/// The same for the routes that send a generation. Each takes POST.
#[allow(unused_macros, reason = "where no framework's feature is on")]
macro_rules! for_each_stream {
    ($callback:ident) => {
        $callback! {
            stream "/stream" [stream] [.stream(true)];
            stream_all "/stream/keep-all" [stream, keep = all] [.stream(true).keep(::idempot::http::Keep::all())];
            stream_small "/stream/small" [stream, max_response = "1KiB"] [.stream(true).max_response("1KiB")];
            stream_hasty "/stream/hasty" [stream, timeout = "200ms"] [.stream(true).timeout("200ms")];
            stream_blind "/stream/blind" [stream, fingerprint = none] [.stream(true).no_fingerprint()];
            stream_once "/stream/once" [stream, takeover = false] [.stream(true).takeover(false)];
        }
    };
}

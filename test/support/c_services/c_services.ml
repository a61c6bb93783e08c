type outcome = Total of int | Answer of Nx_array.answer | Raised of exn

external total : bool -> Nx_array.any array -> outcome = "services_total"
external visits : int -> int -> int array = "services_visits"
external meet : int -> bool = "services_meet"
external threads : unit -> int = "services_threads"
external versions : unit -> int * int = "services_versions"
external wrap : int -> bool -> Nx_array.Buffer.t = "services_wrap"
external wrap_static : unit -> Nx_array.Buffer.t = "services_wrap_static"

external releases : unit -> int = "services_releases"

let try_read = total false
let try_read_each = total true

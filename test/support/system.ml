let read path = In_channel.with_open_bin path In_channel.input_all

let write ?(permissions = 0o644) path contents =
  Out_channel.with_open_gen [ Open_wronly; Open_creat; Open_trunc ] permissions
    path (fun out -> output_string out contents)

let with_file contents f =
  Check.with_folder @@ fun folder ->
  let path = Filename.concat folder "file" in
  write path contents;
  f path

let in_child f =
  let errors, into_errors = Unix.pipe () in
  flush_all ();
  match Unix.fork () with
  | 0 -> (
      Unix.dup2 into_errors Unix.stderr;
      ignore (Unix.alarm 60);
      match f () with
      | () -> Unix._exit 0
      | exception exn ->
          prerr_endline (Printexc.to_string exn);
          Printexc.print_backtrace stderr;
          flush stderr;
          Unix._exit 1)
  | child ->
      Unix.close into_errors;
      let channel = Unix.in_channel_of_descr errors in
      let text = In_channel.input_all channel in
      close_in channel;
      (snd (Unix.waitpid [] child), text)

let passes_in_child f =
  match in_child f with
  | WEXITED 0, _ -> ()
  | _, text -> Check.fail "the child failed: %s" text

let in_processes count f =
  flush_all ();
  let start k =
    match Unix.fork () with
    | 0 ->
        ignore (Unix.alarm 120);
        Unix._exit (match f k with () -> 0 | exception _ -> 1)
    | child -> child
  in
  List.map (Unix.waitpid []) (List.init count start)
  |> List.for_all (fun (_, status) -> status = Unix.WEXITED 0)
  |> Check.that "every process passed"

let in_domains count f =
  List.init count (fun k -> Domain.spawn (fun () -> f k))
  |> List.iter Domain.join

let status key =
  In_channel.with_open_text "/proc/self/status" In_channel.input_lines
  |> List.find (String.starts_with ~prefix:(key ^ ":"))
  |> fun line -> Scanf.sscanf line "%_s %d" Fun.id

let peak_mib () = float (status "VmHWM") /. 1024.
let another_user = 12345

let as_root name f =
  if Unix.geteuid () = 0 then Check.test name f
  else Printf.printf "skipped, since it needs root: %s\n" name

let interrupted f =
  let alarm_in it_value =
    ignore (Unix.setitimer ITIMER_REAL { it_interval = 0.; it_value })
  in
  Sys.set_signal Sys.sigalrm (Signal_handle (fun _ -> raise Sys.Break));
  let finally () =
    alarm_in 0.;
    Sys.set_signal Sys.sigalrm Signal_default
  in
  Fun.protect ~finally @@ fun () ->
  match
    alarm_in 0.02;
    f ()
  with
  | () -> Check.fail "it ended before the signal"
  | exception Sys.Break -> ()

let collect () =
  for _ = 1 to 3 do
    Gc.full_major ();
    (* This gives back the memories that finalisers have queued. *)
    ignore (Probe.live_bytes ())
  done

(* The library's own thread may be in the middle of freeing some. *)
let live_bytes () =
  collect ();
  let rec settled before =
    Unix.sleepf 0.02;
    let now = Probe.live_bytes () in
    if now = before then now else settled now
  in
  settled (Probe.live_bytes ())

let with_opened (a : _ Nx_array.t) f =
  with_file (Nx_array.Buffer.to_string a.buffer) @@ fun path ->
  let buffer = Nx_array.Buffer.open_file ~access:Read_write path in
  f path (Nx_array.v a.dtype a.layout buffer)

let eventually claim holds =
  let rec poll tries =
    if tries > 0 && not (holds ()) then (
      Unix.sleepf 0.005;
      poll (tries - 1))
  in
  poll 4000;
  Check.that claim (holds ())

(* The cache folder and the compiler. Each run is a process of its own, so that
   nothing is loaded already. *)

module K = Nx_array_kernel

let computes n =
  let out = Kit.zeros 1 in
  K.apply K.(map "constant" nil (int n)) ~out [];
  Check.ints ~expected:[| n |] (Kit.to_ints out)

let in_process n = System.passes_in_child (fun () -> computes n)

let write ?(permissions = 0o644) path contents =
  Out_channel.with_open_gen [ Open_wronly; Open_creat; Open_trunc ] permissions
    path
    (fun out -> output_string out contents)

(* [f] is given the cache's files, and how many times the compiler has run. *)
let with_cache f () =
  Check.with_folder @@ fun home ->
  let script = Filename.concat home "cc"
  and log = Filename.concat home "runs" in
  let folder = Filename.concat home "nx_array/kernels" in
  write log "";
  write ~permissions:0o755 script
    (Printf.sprintf "#!/bin/sh\necho >> %s\nexec cc \"$@\"\n"
       (Filename.quote log));
  Unix.putenv "XDG_CACHE_HOME" home;
  Unix.putenv "CC" script;
  let files () =
    List.map (Filename.concat folder) (Array.to_list (Sys.readdir folder))
  in
  f ~files ~runs:(fun () -> String.length (System.read log))

let () =
  Check.test "a second process does not compile" @@ with_cache
  @@ fun ~files ~runs ->
  in_process 1;
  in_process 1;
  Check.int ~expected:1 (runs ());
  in_process 2;
  Check.ints ~expected:[| 2; 2 |] [| runs (); List.length (files ()) |];
  Check.int ~expected:0o700
    (Unix.stat (Filename.dirname (List.hd (files ())))).st_perm

let () =
  Check.test "a process remembers, with no folder" @@ with_cache
  @@ fun ~files ~runs ->
  System.passes_in_child (fun () ->
      computes 1;
      List.iter Sys.remove (files ());
      computes 1);
  Check.int ~expected:1 (runs ())

let () =
  Check.test "processes may race" @@ with_cache @@ fun ~files ~runs ->
  let start _ =
    match Unix.fork () with
    | 0 -> Unix._exit (match computes 1 with () -> 0 | exception _ -> 1)
    | child -> child
  in
  List.init 4 start
  |> List.iter (fun child ->
      Check.that "it passed" (snd (Unix.waitpid [] child) = WEXITED 0));
  let before = runs () in
  in_process 1;
  Check.ints ~expected:[| before; 1 |] [| runs (); List.length (files ()) |]

let () =
  Check.test "a damaged entry is rebuilt" @@ with_cache @@ fun ~files ~runs ->
  in_process 2;
  let foreign = System.read (List.hd (files ())) in
  List.iter Sys.remove (files ());
  in_process 1;
  let entry = List.hd (files ()) in
  let whole = System.read entry in
  let half = String.length whole / 2 in
  let flipped =
    String.mapi
      (fun i c -> if i = half then Char.chr (Char.code c lxor 1) else c) whole
  in
  [ ""; String.sub whole 0 half; flipped; foreign ]
  |> List.iter @@ fun damaged ->
     let before = runs () in
     write entry damaged;
     in_process 1;
     in_process 1;
     Check.int ~expected:(before + 1) (runs ())

let () =
  Check.test "a cache that cannot be made is no error" @@ with_cache
  @@ fun ~files:_ ~runs ->
  Unix.putenv "XDG_CACHE_HOME" "/dev/null/cache";
  in_process 1;
  Check.int ~expected:1 (runs ())

let () =
  Check.test "a compiler that is missing or fails" @@ with_cache
  @@ fun ~files ~runs:_ ->
  System.passes_in_child @@ fun () ->
  let seven = K.(map "seven" nil (int 7)) and out = Kit.zeros 1 in
  let apply_with compiler () =
    Unix.putenv "CC" compiler;
    K.apply seven ~out []
  in
  Check.sys_error ~saying:[ "/no/such/cc"; "CC" ] (apply_with "/no/such/cc");
  Check.sys_error ~saying:[ "failed"; "no-such-option" ]
    (apply_with "cc --no-such-option");
  Check.sys_error (apply_with "true");
  Check.ints ~expected:[| 0; 0 |]
    [| Probe.claims out.buffer; List.length (files ()) |];
  apply_with "cc -g0" ();
  Check.ints ~expected:[| 7 |] (Kit.to_ints out)

let () = Check.run ()

(* The cache folder and the compiler. Each run is a process of its own, so that
   nothing is loaded already. *)

module K = Nx_array_kernel

let computes n =
  let out = Kit.zeros 1 in
  K.apply K.(map "constant" nil (int n)) ~out [];
  Check.ints ~expected:[| n |] (Kit.to_ints out)

let in_process n = System.passes_in_child (fun () -> computes n)

let write = System.write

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
  Check.test "dropped kernels are unloaded" @@ with_cache
  @@ fun ~files:_ ~runs:_ ->
  (* To save time, the compiler answers every source with its first library. *)
  write ~permissions:0o755 (Sys.getenv "CC")
    {|#!/bin/sh
for word; do [ "$before" = -o ] && library=$word; before=$word; done
[ -f "$0.so" ] || { cc "$@" && cp "$library" "$0.so"; }
exec cp "$0.so" "$library"
|};
  let loaded () =
    In_channel.with_open_text "/proc/self/maps" In_channel.input_lines
    |> List.filter (fun it -> Check.contains it "r-xp" && Check.contains it "/kernel")
    |> List.length
  in
  System.passes_in_child @@ fun () ->
  let constant n = K.(map "constant" nil (int n)) and out = Kit.zeros 1 in
  let kept = constant 7 in
  K.apply kept ~out [];
  for n = 1 to 800 do
    K.apply (constant n) ~out []
  done;
  Check.that "the newest stay" (loaded () > 200 && loaded () < 600);
  Nx_array.Ops.fill out 0l;
  K.apply kept ~out [];
  Check.ints ~expected:[| 7 |] (Kit.to_ints out)

let () =
  Check.test "processes may race" @@ with_cache @@ fun ~files ~runs ->
  System.in_processes 4 (fun _ -> computes 1);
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

let home () = Sys.getenv "XDG_CACHE_HOME"

let after prepare n =
  System.passes_in_child (fun () ->
      prepare ();
      computes n)

let () =
  Check.test "the program ignores SIGCHLD" @@ with_cache @@ fun ~files:_ ~runs ->
  let ignore_children () = Sys.set_signal Sys.sigchld Signal_ignore in
  after ignore_children 1;
  Check.int ~expected:1 (runs ());
  System.passes_in_child @@ fun () ->
  ignore_children ();
  Unix.putenv "CC" "cc --no-such-option";
  Check.sys_error ~saying:[ "failed"; "no-such-option" ] (fun () -> computes 1)

let () =
  Check.test "the cache is deleted during a compilation" @@ with_cache
  @@ fun ~files ~runs:_ ->
  write (Sys.getenv "CC")
    "#!/bin/sh\nrm -rf \"$XDG_CACHE_HOME/nx_array\"\nexec cc \"$@\"\n";
  in_process 1;
  Check.int ~expected:1 (List.length (files ()))

let () =
  Check.test "CC hides symbols, or has words that a shell would expand"
  @@ with_cache
  @@ fun ~files:_ ~runs:_ ->
  after (fun () -> Unix.putenv "CC" "cc -fvisibility=hidden") 1;
  after (fun () -> Unix.putenv "CC" "cc -DUNUSED=$(exit;*`") 1

let () =
  Check.test "nothing may run from the cache, or from TMPDIR" @@ with_cache
  @@ fun ~files:_ ~runs ->
  Check.with_folder @@ fun temporary ->
  let forbid folder () =
    Unix.putenv "TMPDIR" temporary;
    Faults.forbid_execution folder
  in
  after (forbid (home ())) 1;
  after (forbid temporary) 1;
  Check.int ~expected:1 (runs ());
  System.passes_in_child @@ fun () ->
  forbid "/" ();
  Check.sys_error ~saying:[ "cannot load"; "TMPDIR" ] (fun () -> computes 1)

let () =
  Check.test "an entry that does not load is rebuilt" @@ with_cache
  @@ fun ~files:_ ~runs ->
  in_process 1;
  (* Once from each of the two folders. *)
  after (fun () -> Faults.fail_next_loads 2) 1;
  in_process 1;
  Check.int ~expected:2 (runs ())

let () =
  Check.test "what does not load is not kept" @@ with_cache
  @@ fun ~files ~runs:_ ->
  System.passes_in_child (fun () ->
      Faults.fail_next_loads 2;
      Check.sys_error (fun () -> computes 1));
  Check.int ~expected:0 (List.length (files ()))

let () =
  Check.test "two processors have an entry each" @@ with_cache
  @@ fun ~files ~runs ->
  let on (speed, flags) =
    System.with_file (Printf.sprintf "cpu MHz : %d\nflags : %s\n" speed flags)
    @@ fun path -> after (fun () -> Faults.describe_processor_by path) 1
  in
  List.iter on [ (1, "avx2"); (2, "avx2 avx512f"); (3, "avx2") ];
  Check.ints ~expected:[| 2; 2 |] [| runs (); List.length (files ()) |]

(* After [spoil] is applied to a path, the entry under it is not used. *)
let distrusts spoil ~files ~runs =
  in_process 1;
  let entry = List.hd (files ()) in
  [ entry; Filename.dirname entry ]
  |> List.iter @@ fun path ->
     let before = runs () in
     spoil path;
     in_process 1;
     Check.int ~expected:(before + 1) (runs ())

let () =
  Check.test "a cache that others may write is not used"
    (with_cache (distrusts (fun path -> Unix.chmod path 0o777)));
  let give_away path = Unix.chown path System.another_user 0 in
  System.as_root "another user's cache is not used"
    (with_cache (distrusts give_away));
  System.as_root "nothing is left in another user's folder" @@ with_cache
  @@ fun ~files:_ ~runs:_ ->
  give_away (home ());
  in_process 1;
  Check.that "no cache" (not (Sys.file_exists (home () ^ "/nx_array")))

let () = Check.run ()

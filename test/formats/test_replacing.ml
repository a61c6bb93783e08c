(* What each way of saving does to the file that was there. *)

open Check
open Fixtures

let a = Sample.iota Int16 [| 4 |]

let savers =
  [
    ("Npy.save", fun path -> Nx.Npy.save path a);
    ("Npy.write", fun path -> Nx.Npy.write path Int16 [| 4 |] ignore);
    ("save_npz", fun path -> Nx.Npy.save_npz path [ ("a", Any a) ]);
    ("Safetensors.save", fun path -> Nx.Safetensors.save path [ ("a", Any a) ]);
    ( "Safetensors.write",
      fun path -> Nx.Safetensors.write path [ ("a", Any Int16, [| 4 |]) ] ignore
    );
  ]

(* [body] runs in a child, on a path that holds "old". *)
let for_each ?(register = test) ?(only = fun _ -> true) name body =
  List.filter (fun (saver, _) -> only saver) savers
  |> List.iter @@ fun (saver, save) ->
     register (saver ^ ": " ^ name) @@ fun () ->
     System.with_file "old" @@ fun path ->
     System.passes_in_child (fun () -> body save path)

let is_saved path = that "saved" (String.length (System.read path) > 20)
let beside path name = Filename.concat (Filename.dirname path) name

let () =
  for_each "a failure that only close reports" @@ fun save path ->
  [ path; beside path "new" ]
  |> List.iter @@ fun target ->
     Faults.plant Close_reports_quota;
     sys_error ~saying:[ target; "quota" ] (fun () -> save target);
     is_untouched path

let () =
  for_each "only a file that replaces another is synced" @@ fun save path ->
  save (beside path "new");
  Sys.remove (beside path "new");
  int ~expected:0 (Faults.syncs ());
  Faults.plant Sync_fails;
  sys_error ~saying:[ path; "Input/output" ] (fun () -> save path);
  is_untouched path

let () =
  let only = String.ends_with ~suffix:".save" in
  for_each ~only "no room to reserve" (fun save path ->
      Faults.plant Disk_is_full;
      sys_error ~saying:[ path; "No space" ] (fun () -> save path);
      is_untouched path);
  for_each ~only "a file system that does not reserve" @@ fun save path ->
  Faults.plant No_fallocate;
  save path;
  is_saved path

let become_another_user path =
  let id = System.another_user in
  Unix.chown (Filename.dirname path) id id;
  Unix.setgid id;
  Unix.setuid id

let () =
  for_each "a file that may not be written" @@ fun save path ->
  Unix.chmod path 0o444;
  if Unix.geteuid () = 0 then become_another_user path;
  sys_error ~saying:[ path; "Permission denied" ] (fun () -> save path);
  is_untouched path

let access path =
  let { Unix.st_uid; st_gid; st_perm; _ } = Unix.stat path in
  [| st_uid; st_gid; st_perm |]

let () =
  let register = System.as_root and id = System.another_user in
  for_each ~register "root keeps the owner" (fun save path ->
      Unix.chown path id (id + 1);
      Unix.chmod path 0o600;
      save path;
      is_saved path;
      ints ~expected:[| id; id + 1; 0o600 |] (access path));
  for_each ~register "a member of the group keeps that" @@ fun save path ->
  Unix.chown path 0 (id + 1);
  Unix.chmod path 0o660;
  Unix.setgroups [| id + 1 |];
  become_another_user path;
  save path;
  ints ~expected:[| id; id + 1; 0o660 |] (access path)

let () =
  for_each "links whose target does not exist" @@ fun save path ->
  let at = beside path in
  Unix.mkdir (at "folder") 0o700;
  Unix.symlink "folder/second" (at "first");
  Unix.symlink "../target" (at "folder/second");
  save (at "first");
  is_saved (at "target");
  string ~expected:"folder/second" (Unix.readlink (at "first"));
  string ~expected:"../target" (Unix.readlink (at "folder/second"));
  Unix.symlink "loop" (at "loop");
  sys_error ~saying:[ "loop"; "symbolic links" ] (fun () -> save (at "loop"))

let () =
  test "a forked child leaves the draft to its parent" @@ fun () ->
  [ (fun () -> raise Exit); ignore ]
  |> List.iter @@ fun end_in_child ->
     System.with_file "old" @@ fun path ->
     let parent = Unix.getpid () in
     let leave () = if Unix.getpid () <> parent then Unix._exit 0 in
     Fun.protect ~finally:leave (fun () ->
         Nx.Npy.write path Int16 [| 4 |] @@ fun dst ->
         match Unix.fork () with
         | 0 -> end_in_child ()
         | child ->
             ignore (Unix.waitpid [] child);
             string ~expected:"old" (System.read path);
             Nx.transfer ~src:a ~dst);
     same_array (Any a) (Nx.Npy.load path);
     int ~expected:1 (List.length (listing path))

let () = run ()

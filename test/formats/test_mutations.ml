(* A damaged file either loads, and can then be read, or is Bad_file. The first
   argument picks tests; $MUTATIONS is how many each one makes. *)

open Check
open Fixtures

let count =
  Option.fold ~none:2000 ~some:int_of_string (Sys.getenv_opt "MUTATIONS")

let mutate random text =
  let pick n = Random.State.int random n in
  let at = pick (String.length text + 1) in
  let splice removed inserted =
    let rest = min (String.length text) (at + removed) in
    String.sub text 0 at ^ inserted
    ^ String.sub text rest (String.length text - rest)
  in
  let tokens = "0123456789-,:()[]{}'\"<>|VLe. \000\255" in
  match pick 8 with
  | 0 -> String.sub text 0 at
  | 1 -> splice (pick 8) ""
  | 2 -> splice 0 (Sample.bytes random (pick 8))
  | 3 -> splice 4 "\xFF\xFF\xFF\xFF"
  | 4 | 5 -> splice 1 (Sample.bytes random 1)
  | _ -> splice 1 (String.make 1 tokens.[pick (String.length tokens)])

let survives name ~save ~load =
  test name @@ fun () ->
  System.with_file "" @@ fun path ->
  save path;
  let valid = System.read path and loaded = ref 0 and refused = ref 0 in
  Sample.repeat count (fun random ->
      let damaged = mutate random valid in
      let damaged =
        if Random.State.bool random then damaged else mutate random damaged
      in
      Sys.remove path;
      Out_channel.with_open_bin path (fun file -> output_string file damaged);
      (* Not in place, which refuses a big-endian file. *)
      match load (List.nth modes (Random.State.int random 4)) path with
      | arrays ->
          incr loaded;
          arrays
          |> List.iter (fun (_, Nx.Any a) ->
                 ignore (Nx.copy a);
                 Nx.Buffer.free (Nx.buffer a))
      | exception Nx.Bad_file _ -> incr refused);
  that "both outcomes" (!loaded > count / 100 && !refused > count / 100)

let a = Sample.iota Float32 [| 3; 4 |]
let arrays = [ ("a", Nx.Any a); ("b", Any (Nx.zeros Bfloat16 [| 40 |])) ]

let () =
  test "no damaged byte changes what an npz gives" @@ fun () ->
  System.with_file "" @@ fun path ->
  Nx.Npy.save_npz ~compress:true path arrays;
  let valid = System.read path in
  let with_byte at byte =
    Sys.remove path;
    System.write path (String.mapi (fun i c -> if i = at then byte else c) valid);
    match Nx.Npy.load_npz path with
    | loaded ->
        string ~expected:"a b" (String.concat " " (List.map fst loaded));
        List.iter2 (fun (_, a) (_, b) -> same_array a b) arrays loaded
    | exception Nx.Bad_file _ -> ()
  in
  valid
  |> String.iteri @@ fun at c ->
     let flipped bit = Char.chr (Char.code c lxor (1 lsl bit)) in
     List.iter (with_byte at) ([ '/'; '\000'; '\001' ] @ List.init 8 flipped)

let () =
  test "safetensors with a changed byte loads or is Bad_file" @@ fun () ->
  Sample.repeat 500 @@ fun random ->
  let bytes = Bytes.of_string small_safetensors in
  let pick = Random.State.int random in
  Bytes.set bytes (pick (Bytes.length bytes)) {|0189-,:"[]{}Ue |}.[pick 15];
  System.with_file (Bytes.to_string bytes) @@ fun path ->
  match Nx.Safetensors.load ~mode:Map path with
  | [ (_, Any a) ] -> int ~expected:3 (Nx.Buffer.length (Nx.copy a).buffer)
  | _ -> fail "not one tensor"
  | exception Nx.Bad_file _ -> ()

let () =
  survives "npy"
    ~save:(fun path -> Nx.Npy.save path a)
    ~load:(fun mode path -> [ ("", Nx.Npy.load ~mode path) ]);
  survives "safetensors"
    ~save:(fun path -> Nx.Safetensors.save ~metadata:[ ("k", "v") ] path arrays)
    ~load:(fun mode path -> Nx.Safetensors.load ~mode path);
  List.iter
    (fun (name, compress) ->
      survives name
        ~save:(fun path -> Nx.Npy.save_npz ~compress path arrays)
        ~load:(fun _ -> Nx.Npy.load_npz))
    [ ("stored npz", false); ("deflated npz", true) ];
  run ()

open Arrays

let test = Check.test

let () =
  for_each_dtype "pieces of any layout" @@ fun (Any dtype) ->
  let square = of_floats dtype [| 2; 2 |] [| 0.; 1.; 0.; 0. |] in
  let ones = repeated dtype [| 2; 1 |] (Nx.Dtype.one dtype) in
  holds [| 2; 5 |] [| 0; 0; 1; 0; 1; 1; 0; 1; 0; 0 |]
    (Ops.concat ~axis:(-1)
       [ Nx.transpose square; Nx.create dtype [| 2; 0 |]; ones; square ]);
  holds [| 0; 5 |] [||]
    (Ops.concat ~axis:1
       [ Nx.create dtype [| 0; 2 |]; Nx.create dtype [| 0; 3 |] ])

let () =
  test "one piece is copied" @@ fun () ->
  let a = iota Int32 [| 3 |] in
  let joined = Ops.concat ~axis:0 [ a ] in
  Ops.fill a 9l;
  holds [| 3 |] [| 0; 1; 2 |] joined

let count = 100_000

let () =
  test "100,000 pieces of as many memories" @@ fun () ->
  let pieces = List.init count (fun i -> vector Float32 [| float i |]) in
  holds [| count |] (Array.init count Fun.id) (Ops.concat ~axis:0 pieces);
  List.iter Check.unclaimed pieces

let () =
  test "a list that only the call holds, while another domain collects"
  @@ fun () ->
  let is_over = Atomic.make false and count = 3000 in
  let collect () =
    while not (Atomic.get is_over) do
      Gc.minor ();
      Gc.compact ()
    done
  in
  let collector = Domain.spawn collect in
  let joined _ =
    Ops.concat ~axis:0 (List.init count (fun i -> vector Float32 [| float i |]))
  in
  let results = List.init 5 joined in
  Atomic.set is_over true;
  Domain.join collector;
  List.iter (holds [| count |] (Array.init count Fun.id)) results

let () =
  test "100,000 pieces between the output's elements" @@ fun () ->
  let table = iota Int32 [| count; 2 |] in
  let out = Nx.index ~axis:1 0 table and odd = Nx.index ~axis:1 1 table in
  let one a i = Nx.slice ~axis:0 ~start:i ~stop:(i + 1) a in
  let pieces last =
    List.init count (fun i -> one (if i = count - 1 then last else odd) i)
  in
  Check.refused ~saying:[ "Ops.concat" ] Overlapping (fun () ->
      Ops.concat ~out ~axis:0 (pieces out));
  holds [| count |] (Array.init count (fun i -> 2 * i)) out;
  Check.that "the odd column is copied"
    (Nx.equal odd (Ops.concat ~out ~axis:0 (pieces odd)));
  Check.unclaimed table

let () =
  test "a refusal of 100,000 pieces is short, and shows the misfit" @@ fun () ->
  let row = iota Int8 [| 1; 3 |] and misfit = iota Int8 [| 1; 77 |] in
  let pieces = List.init count (fun i -> if i = 54_321 then misfit else row) in
  match Ops.concat ~axis:0 pieces with
  | _ -> Check.fail "they were joined"
  | exception Nx.Refused { answer = Shape_mismatch; message; _ } ->
      Check.that "it is short" (String.length message < 1000);
      Check.that
        (message ^ " has both shapes")
        (Check.contains message "[1; 3]" && Check.contains message "[1; 77]")

let () =
  test "threads join sub-byte pieces that share bytes" @@ fun () ->
  let check dtype =
    let rows = 20_001 and columns = 301 in
    let a = coin_flips ~seed:1 dtype [| rows; columns |] in
    let cut axis n =
      List.init n (fun i -> Nx.slice ~axis ~start:i ~stop:(i + 1) a)
    in
    with_threads 8 @@ fun () ->
    Check.that "by rows" (Nx.equal a (Ops.concat ~axis:0 (cut 0 rows)));
    Check.that "by columns" (Nx.equal a (Ops.concat ~axis:1 (cut 1 columns)))
  in
  check Bit;
  check Uint4

let () = Check.run ()

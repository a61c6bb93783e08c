(* Small changes to a kernel that must not make it much slower. *)

open Timing
module K = Nx_array_kernel
module Nx = Nx_array

(* Each thread has a 4x16 tile of a product. *)
let tiled ~is_guarded =
  let open K in
  kernel "tiled"
    (output "c" f32 @-> input "a" f32 @-> input "b" f32 @-> value "n" i32
    @-> nil)
  @@ fun c a b n ->
  let* i = global_id Y * int 4 in
  let* j = global_id X * int 16 in
  private_array "sums" f32 64 @@ fun sums ->
  let each body =
    for_ (int 0) (int 4) @@ fun p ->
    for_ (int 0) (int 16) @@ fun q ->
    let own = body (at sums ((p * int 16) + q)) (i + p) (j + q) in
    if is_guarded then when_ (i + p < n && j + q < n) own else own
  in
  seq
    [
      for_ (int 0) n (fun k ->
          each (fun sum i j ->
              sum := !sum +. (a.%((i * n) + k) *. b.%((k * n) + j))));
      each (fun sum i j -> c.%((i * n) + j) <- !sum);
    ]

let guards side =
  let contestant is_guarded n =
    let a = sample [| n; n |] 1 and c = Nx.zeros Float32 [| n; n |]
    and kernel = tiled ~is_guarded in
    let grid = [| (n + 15) / 16; (n + 3) / 4 |] in
    let run () = K.launch kernel ~grid [ Array c; Array a; Array a; Int n ] in
    run ();
    let expected =
      Nx.Ops.(sum ~axes:[ 1 ] Float32 (mul (Nx.unsqueeze ~axis:2 a) a))
    in
    check "tile" (Rows.is_near 1e-3 c expected);
    timed run
  in
  let times = race [ contestant true side; contestant false 256 ] in
  row (Printf.sprintf "guarded 4x16 tiles, %dx%d" side side) (List.nth times 0)
    "none, 256" (List.nth times 1)

let narrow_loads (Nx.Dtype.Any dtype as any) =
  let n = 1 lsl 16 in
  let scaled =
    K.(kernel "scaled" (output "y" f32 @-> input ~dtype:any "x" f32 @-> nil))
      K.(fun y x -> y.%(global_id X) <- x.%(global_id X))
  in
  let x = Nx.Ops.cast dtype (sample [| n |] 1)
  and y = Nx.zeros Float32 [| n |] in
  let out = Nx.copy y in
  let times =
    race
      [
        repeated ~elements:n (fun () ->
            K.launch scaled ~grid:[| n |] [ Array y; Array x ]);
        repeated ~elements:n (fun () -> ignore (Nx.Ops.cast ~out Float32 x));
      ]
  in
  check "loads" (Nx.equal y out);
  row ("64k loads of " ^ Nx.Dtype.name dtype) (List.nth times 0) "Ops.cast"
    (List.nth times 1)

let long_threads () =
  let spin =
    let open K in
    kernel "spin" (output "y" f32 @-> value "n" i32 @-> nil) @@ fun y n ->
    let& x = cast f32 (global_id X) in
    seq [ for_ (int 0) n (fun _ -> x := sqrt (!x +. float 2.));
      y.%(global_id X) <- !x ]
  in
  let y = Nx.zeros Float32 [| 2 |] in
  let on threads () =
    Nx.set_threads threads;
    timed (fun () -> K.launch spin ~grid:[| 2 |] [ Array y; Int 1_000_000 ]) ()
  in
  let times = race [ on 2; on 1 ] in
  row "2 long threads, on 2" (List.nth times 0) "on 1" (List.nth times 1)

(* The whole of a first launch, with a constant that no cache has seen. *)
let compile_time () =
  let first_launch statements =
    let seed = Unix.gettimeofday () in
    let a = sample [| statements + 8 |] 1 and y = Nx.zeros Float64 [| 8 |] in
    timed
      (fun () ->
        let kernel =
          let open K in
          kernel "long" (output "y" f64 @-> input "a" f32 @-> nil) @@ fun y a ->
          let& total = float 0. in
          let step k =
            total := (!total *. float 0.5) +. a.%(global_id X + int k)
          in
          seq (List.init statements step @
            [ y.%(global_id X) <- cast f64 !total +. double seed ])
        in
        K.launch kernel ~grid:[| 8 |] [ Array y; Array a ])
      ()
  in
  let small = first_launch 1000 in
  row "compiling 4000 statements" (first_launch 4000) "4 x 1000" (4. *. small)

external sub_byte_run : bool -> bool -> unit = "bench_sub_byte_run"

let sub_byte_runs name is_pack =
  let contestant is_ours =
    repeated ~elements:65536 (fun () -> sub_byte_run is_pack is_ours)
  in
  let times = race [ contestant true; contestant false ] in
  row (name ^ ", 64k int4") (List.nth times 0) "plain C" (List.nth times 1)

let run () =
  List.iter guards [ 256; 250 ];
  List.iter narrow_loads
    [
      Any Bfloat16;
      Any Float16;
      Any Float8_e4m3fn;
      Any Int4;
      Any Float4_e2m1fn;
      Any Bit;
    ];
  long_threads ();
  compile_time ();
  sub_byte_runs "nx_sub_unpack_run" false;
  sub_byte_runs "nx_sub_pack_run" true

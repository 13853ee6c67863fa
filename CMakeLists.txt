cmake_minimum_required(VERSION 3.24)
project(Lockstep VERSION 1.0.0 LANGUAGES CXX)
